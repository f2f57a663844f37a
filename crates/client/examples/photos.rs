//! A user and a photo on one shard, and the newest photos of all. It needs the tables of
//! docs/migrations.md, and takes its database from the `PG*` variables:
//!
//!     cargo run -p shardid-client --example photos -- Sunrise

use shardid_client::{Cluster, Id, Result, Settings};

#[tokio::main]
async fn main() -> Result<()> {
    let caption = &std::env::args().nth(1).unwrap_or("Untitled".into());

    let cluster = Cluster::connect(&Settings::from_env()?).await?;

    // A new user goes on any shard, whose next_id() mints the ID.
    let sign_up = "INSERT INTO users (name) VALUES ($1) RETURNING id";
    let user: Id = cluster.any_shard().query_one(sign_up, &[&"Ada"]).await?.get("id");

    // From then on, an ID leads to its shard.
    let posting = cluster.shard_of(user).transaction(|tx| async move {
        tx.query_one("SELECT FROM users WHERE id = $1 FOR SHARE", &[&user]).await?;
        let post = "INSERT INTO photos (user_id, caption) VALUES ($1, $2) RETURNING id";
        Ok(tx.query_one(post, &[&user, caption]).await?.get("id"))
    });
    let photo: Id = posting.await?;
    println!("Photo {photo} is on shard {}", photo.shard());

    let page = cluster.newest("SELECT id, caption FROM photos", &[], None, 20).await?;
    for row in &page.rows {
        println!("{} {}", row.get::<_, Id>("id"), row.get::<_, &str>("caption"));
    }
    Ok(())
}
