//! IDs as short text. Both forms read an ID as unsigned, and neither may ever change.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use speck_cipher::Speck64_128;
use speck_cipher::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};

/// The fewest digits that hold 64 bits, in base 62 and in base 64 alike.
pub const LENGTH: usize = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    Length,
    Character,
    /// The number needs more than 64 bits.
    Overflow,
}

/// A secret permutation of all IDs: an ID is exactly one block of the cipher.
pub struct Key(Speck64_128);

impl Key {
    /// `None` unless `hex` is 32 hexadecimal digits.
    pub fn from_hex(hex: &str) -> Option<Self> {
        let is_well_formed = hex.len() == 32 && hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        let secret = u128::from_str_radix(hex, 16).ok().filter(|_| is_well_formed)?;
        Some(Self(Speck64_128::new(&secret.to_be_bytes().into())))
    }

    pub fn encode(&self, id: i64) -> String {
        let mut block = id.to_be_bytes().into();
        self.0.encrypt_block(&mut block);
        format!("{:0>LENGTH$}", base62::encode(u64::from_be_bytes(block.into())))
    }

    pub fn decode(&self, code: &[u8]) -> Result<i64, Malformed> {
        let code = code.trim_ascii();
        if !code.iter().all(u8::is_ascii_alphanumeric) {
            return Err(Malformed::Character);
        }
        if code.len() != LENGTH {
            return Err(Malformed::Length);
        }
        let number = base62::decode(code).map_err(|_| Malformed::Character)?;
        let mut block =
            u64::try_from(number).map_err(|_| Malformed::Overflow)?.to_be_bytes().into();
        self.0.decrypt_block(&mut block);
        Ok(i64::from_be_bytes(block.into()))
    }
}

/// Instagram's form: the number in URL-safe base 64, whose zero is `A`.
pub fn to_shortcode(id: i64) -> String {
    // Nine bytes are twelve whole digits.
    let mut bytes = [0; 9];
    bytes[1..].copy_from_slice(&id.to_be_bytes());
    match URL_SAFE_NO_PAD.encode(bytes).trim_start_matches('A') {
        "" => "A".into(),
        digits => digits.into(),
    }
}

pub fn from_shortcode(code: &[u8]) -> Result<i64, Malformed> {
    let code = code.trim_ascii();
    if !(1..=LENGTH).contains(&code.len()) {
        return Err(Malformed::Length);
    }
    let mut digits = [b'A'; LENGTH + 1];
    digits[LENGTH + 1 - code.len()..].copy_from_slice(code);
    let mut bytes = [0; 9];
    URL_SAFE_NO_PAD.decode_slice(digits, &mut bytes).map_err(|_| Malformed::Character)?;
    match bytes {
        [0, id @ ..] => Ok(i64::from_be_bytes(id)),
        _ => Err(Malformed::Overflow),
    }
}
