//! The states of a shard and of a move. Databases store their names, so those never change.

use std::fmt;

macro_rules! stored_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $spelling:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $spelling,)*
                }
            }

            pub fn parse(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|it| it.name() == name)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(self.name())
            }
        }
    };
}

stored_enum! {
    /// A shard's state in the map.
    ShardState {
        /// Only in this state is it minted for and written to.
        Active = "active",
        /// Its server is chosen, and may not have it yet.
        Creating = "creating",
        /// A move is changing its owner.
        Handover = "handover",
    }
}

stored_enum! {
    /// The step that a move is to take next.
    MoveStep {
        Preparing = "preparing",
        Copying = "copying",
        /// The rows are there: build the indexes, and validate the constraints.
        Building = "building",
        Verifying = "verifying",
        Switching = "switching",
        Opening = "opening",
        Cleaning = "cleaning",
        Done = "done",
        /// The copy cannot be finished, as when its slot is lost: drop it, and prepare again.
        Restarting = "restarting",
        Aborting = "aborting",
        Aborted = "aborted",
    }
}

impl MoveStep {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Aborted)
    }

    /// Whether the move has passed the point of no return, so that the target owns the shard.
    pub fn has_switched(self) -> bool {
        matches!(self, Self::Opening | Self::Cleaning | Self::Done)
    }

    /// Whether the target is to follow the source's changes at this step.
    pub fn replicates(self) -> bool {
        matches!(self, Self::Copying | Self::Building | Self::Verifying | Self::Switching)
    }

    /// Whether a move that stops here can leave its shard refusing writes.
    pub fn may_refuse_writes(self) -> bool {
        matches!(self, Self::Switching | Self::Opening)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps_that(hold: fn(MoveStep) -> bool) -> String {
        let steps = MoveStep::ALL.iter().filter(|step| hold(**step));
        steps.map(MoveStep::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn stored_names_keep_their_spelling() {
        let states: Vec<&str> = ShardState::ALL.iter().map(|state| state.name()).collect();
        assert_eq!(states, ["active", "creating", "handover"]);
        assert_eq!(
            steps_that(|_| true),
            "preparing copying building verifying switching opening cleaning done restarting aborting aborted"
        );
    }

    #[test]
    fn only_a_stored_name_parses() {
        assert_eq!(ShardState::parse("handover"), Some(ShardState::Handover));
        assert_eq!(MoveStep::parse("opening"), Some(MoveStep::Opening));
        assert_eq!(["", "Active", "active "].map(ShardState::parse), [None; 3]);
    }

    #[test]
    fn the_switch_divides_the_steps() {
        assert_eq!(steps_that(MoveStep::has_switched), "opening cleaning done");
        assert_eq!(steps_that(MoveStep::may_refuse_writes), "switching opening");
        assert_eq!(steps_that(MoveStep::is_final), "done aborted");
    }
}
