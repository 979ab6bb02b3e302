//! Names need not be UTF-8. Each byte that is not gets a private-use character of its own, so that different names
//! stay different, and SQL can spell them again.

use std::borrow::Cow;

/// The last 128 code points stand for the bytes from 0x80.
const OFFSET: u32 = 0x10_FF00;

/// An ASCII byte stands for itself.
pub fn char_of(byte: u8) -> char {
    char::from_u32(OFFSET + u32::from(byte)).filter(|_| !byte.is_ascii()).unwrap_or(char::from(byte))
}

/// The byte that is not UTF-8 for which this character stands, if any.
pub fn byte_of(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(OFFSET)?).ok().filter(|byte| !byte.is_ascii())
}

/// Like `String::from_utf8_lossy`, but it loses nothing.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    // Every stand-in begins with this byte, which real text hardly ever has.
    if let Some(text) = std::str::from_utf8(bytes).ok().filter(|_| !bytes.contains(&0xF4)) {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match byte_of(c) {
                // A real character that looks like a stand-in is kept as its bytes.
                Some(_) => text.extend(c.encode_utf8(&mut [0; 4]).bytes().map(char_of)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(char_of));
    }
    Cow::Owned(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::text::{literal, printable, table_name};

    #[test]
    fn bytes_that_are_not_utf8_are_spelt_again() {
        assert_eq!(decode("é😀".as_bytes()), "é😀");
        assert_eq!(literal(&decode(b"t\xFF\xC3")), r"'t\xFF\xC3'");
        assert_eq!(table_name("d", &decode(b"t\xFE")), r"d.`t\xFE`");
        assert_eq!(printable(&decode(b"t\xFE")), r"t\xFE");
        assert_eq!(literal(&decode(char_of(0x80).to_string().as_bytes())), r"'\xF4\x8F\xBE\x80'");
    }
}
