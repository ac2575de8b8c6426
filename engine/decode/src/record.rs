//! Integers and bytes as stored records hold them. `docs/state-format.md` has the layout.

/// Appends an integer of a record: zigzag, then seven bits to a byte.
#[inline]
pub fn put_integer(value: impl Into<i128>, out: &mut Vec<u8>) {
    let value: i128 = value.into();
    let mut rest = ((value << 1) ^ (value >> 127)).cast_unsigned();
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// Appends bytes of a record, after their length.
#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_integer(bytes.len() as i128, out);
    out.extend_from_slice(bytes);
}

/// What is left to read of a record.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn integer<T: TryFrom<i128>>(&mut self) -> Option<T> {
        let mut value = 0_u128;
        for shift in (0..128).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u128::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return ((value >> 1).cast_signed() ^ -(value & 1).cast_signed()).try_into().ok();
            }
        }
        None
    }

    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        // Nearly every length takes one byte, and the general case is several times as slow.
        let len: usize = match self.0.first()? {
            byte if byte & 0x81 == 0 => usize::from(*self.0.split_off_first()? >> 1),
            _ => self.integer()?,
        };
        self.0.split_off(..len)
    }
}
