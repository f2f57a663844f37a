# shellcheck shell=bash
# Building the shardid command.

# Sets COMMAND to the program as it is shipped. It is the same for every PostgreSQL.
build_command() {
    local target=${SHARDID_TARGET:-$ROOT/target}/command
    say "Building the shardid command"
    # It mostly waits for a server, so link-time optimisation would only cost minutes.
    cargo build --quiet --locked --package shardid-cli --target-dir "$target" \
        --profile driver --config 'profile.driver.opt-level = 1' --config 'profile.driver.strip = true'
    # shellcheck disable=SC2034
    COMMAND=$target/driver/shardid
}
