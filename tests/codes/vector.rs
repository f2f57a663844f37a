//! The manual's test vectors, against the extension and against the manual's own description.

use std::fs;

use shardid_harness::{TestDatabase, manual};

/// Speck64/128, written from the description and not with the library that the extension uses.
fn encrypt(key: u128, block: u64) -> u64 {
    let round = |x: u32, y: u32, k: u32| {
        let x = x.rotate_right(8).wrapping_add(y) ^ k;
        (x, y.rotate_left(3) ^ x)
    };
    let mut k = key as u32;
    let mut l = [32, 64, 96].map(|shift| (key >> shift) as u32);
    let (mut x, mut y) = ((block >> 32) as u32, block as u32);
    for i in 0..27 {
        (x, y) = round(x, y, k);
        (l[i % 3], k) = round(l[i % 3], k, i as u32);
    }
    u64::from(x) << 32 | u64::from(y)
}

fn base_62(number: u64) -> String {
    let digits: Vec<char> = ('0'..='9').chain('A'..='Z').chain('a'..='z').collect();
    (0..11).rev().map(|place| digits[(number / 62_u64.pow(place) % 62) as usize]).collect()
}

#[test]
fn the_manual_is_enough_to_make_public_codes() {
    let page = fs::read_to_string(manual::repository_path("docs/codes.md")).unwrap();
    let (_, vectors) = page.split_once("With key `").unwrap();
    let key = &vectors[..32];
    let secret = u128::from_str_radix(key, 16).unwrap();
    // The vector that the cipher's designers published.
    assert_eq!(encrypt(secret, 0x3b72_6574_7475_432d), 0x8c6f_a548_454e_028b);

    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run(&format!("SELECT shardid.create_public_id_key('{key}')"));
    assert_eq!(db.text("SELECT key FROM shardid.public_id_key"), key);
    let table = vectors.lines().skip_while(|line| !line.starts_with("|-")).skip(1);
    let rows: Vec<&str> = table.take_while(|line| line.starts_with('|')).collect();
    assert_eq!(rows.len(), 4);
    for row in rows {
        let id: i64 = row.split('|').nth(1).unwrap().trim().parse().unwrap();
        let block = encrypt(secret, id.cast_unsigned());
        let code = base_62(block);
        assert_eq!(row, format!("| {id} | `{block:016x}` | `{code}` |"));
        let both_ways = format!("SELECT shardid.public_id({id}), shardid.from_public_id('{code}')");
        assert_eq!(db.text(&both_ways), format!("{code}|{id}"));
    }
}
