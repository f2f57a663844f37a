use proptest::prelude::*;
use shardid_core::code::{Key, LENGTH, Malformed, from_shortcode, to_shortcode};

/// The key of the published test vector for Speck64/128.
fn key() -> Key {
    Key::from_hex("1b1a1918131211100b0a090803020100").unwrap()
}

#[test]
fn public_codes_never_change() {
    let published_ciphertext = base62::encode(0x8c6f_a548_454e_028b_u64);
    assert_eq!(key().encode(0x3b72_6574_7475_432d), published_ciphertext);
    for (id, code) in [
        (0, "AH2hnqiIjk1"),
        (1, "7GcIIRN9TbN"),
        (20, "0sABX9oG2HO"),
        (2_592_252_466_151_482_347, "CgTkpUrabru"),
        (i64::MAX, "LfaZdT062iA"),
        (-1, "5HmYppCLaMT"),
    ] {
        assert_eq!(key().encode(id), code);
        assert_eq!(key().decode(code.as_bytes()), Ok(id));
    }
}

#[test]
fn shortcodes_are_instagrams() {
    for (id, code) in [
        (1_787_135_824_035_452_364, "BjNLpA1AhXM"),
        (2_592_252_466_151_482_347, "CP5h-I1FuPr"),
        (0, "A"),
        (64, "BA"),
        (-1, "P__________"),
    ] {
        assert_eq!(to_shortcode(id), code);
        assert_eq!(from_shortcode(code.as_bytes()), Ok(id));
    }
}

#[test]
fn the_first_code_past_64_bits_overflows() {
    assert!(key().decode(b"LygHa16AHYF").is_ok());
    assert_eq!(key().decode(b"LygHa16AHYG"), Err(Malformed::Overflow));
    assert_eq!(from_shortcode(b"QAAAAAAAAAA"), Err(Malformed::Overflow));
}

#[test]
fn a_key_is_exactly_32_hex_digits() {
    for hex in ["".into(), "0".repeat(31), "0".repeat(33), format!("+{}", "0".repeat(31))] {
        assert!(Key::from_hex(&hex).is_none(), "{hex}");
    }
}

#[test]
fn neighbouring_ids_share_no_pattern() {
    let number = |id| base62::decode(key().encode(id)).unwrap();
    let changed_bits: u32 = (0..1000).map(|id| (number(id) ^ number(id + 1)).count_ones()).sum();
    assert!((31_000..33_000).contains(&changed_bits), "{changed_bits}");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_id_comes_back(id: i64, shift in 0..64, secret: u128) {
        let (id, key) = (id >> shift, Key::from_hex(&format!("{secret:032x}")).unwrap());
        prop_assert_eq!(key.encode(id).len(), LENGTH);
        prop_assert_eq!(key.decode(format!(" {}\n", key.encode(id)).as_bytes()), Ok(id));
        prop_assert_eq!(from_shortcode(format!("\t{} ", to_shortcode(id)).as_bytes()), Ok(id));
    }

    #[test]
    fn text_that_decodes_is_that_ids_code(
        text in prop::collection::vec(prop_oneof![6 => b'0'..=b'z', 1 => any::<u8>()], 0..14),
    ) {
        if let Ok(id) = key().decode(&text) {
            prop_assert_eq!(key().encode(id).into_bytes(), text.trim_ascii());
        }
        if let Ok(id) = from_shortcode(&text) {
            let padded = |code: &str| format!("{code:A>LENGTH$}");
            prop_assert_eq!(padded(&to_shortcode(id)), padded(str::from_utf8(&text).unwrap().trim()));
        }
    }
}
