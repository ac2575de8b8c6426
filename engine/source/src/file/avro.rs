//! Avro's object container files.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use stipule_decode::format::binary::{Cursor, Fault};
use stipule_decode::schema::avro::Schema;

use super::error::BlockFault;
use super::{FileError, Origin, Splitter, Window};

pub(super) const MAGIC: &[u8] = b"Obj\x01";
/// A block, also once unpacked, may be this many times the limit on a message.
const BLOCK_MESSAGES: usize = 4;
/// The memory that unpacking xz may take. Its highest preset needs 65 MiB.
const XZ_KILOBYTES: u32 = 80 << 10;

struct Header {
    schema: Arc<Schema>,
    codec: Vec<u8>,
    sync: [u8; 16],
}

#[derive(Default)]
pub(super) struct Container {
    header: Option<Header>,
    /// The open block, unpacked, how far it has been read, and how many records it still has.
    block: Vec<u8>,
    at: usize,
    left: u64,
    number: i64,
}

/// The schema and the codec, and the marker between blocks.
fn header<'a>(cursor: &mut Cursor<'a>) -> Result<([&'a [u8]; 2], [u8; 16]), Fault> {
    let mut schema = &b""[..];
    let mut codec = &b"null"[..];
    cursor.take(MAGIC.len() as u64)?;
    while let count @ (..=-1 | 1..) = cursor.zigzag()? {
        if count < 0 {
            cursor.zigzag()?;
        }
        for _ in 0..count.unsigned_abs() {
            match (cursor.counted()?, cursor.counted()?) {
                (b"avro.schema", value) => schema = value,
                (b"avro.codec", value) => codec = value,
                _ => {}
            }
        }
    }
    Ok(([schema, codec], *cursor.array()?))
}

fn block<'a>(cursor: &mut Cursor<'a>, sync: &[u8; 16]) -> Result<(u64, &'a [u8]), BlockFault> {
    let count = cursor.zigzag()?.try_into().map_err(|_| BlockFault::NegativeCount)?;
    let bytes = cursor.counted()?;
    if cursor.array()? == sync { Ok((count, bytes)) } else { Err(BlockFault::WrongMarker) }
}

/// Reads at most one byte past the limit.
fn unpack(codec: &[u8], packed: &[u8], limit: usize, out: &mut Vec<u8>) -> io::Result<()> {
    out.clear();
    let reader: Box<dyn Read> = match codec {
        b"deflate" => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
        b"zstandard" => Box::new(zstd::Decoder::with_buffer(packed)?),
        b"bzip2" => Box::new(bzip2::bufread::BzDecoder::new(packed)),
        b"xz" => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, false, XZ_KILOBYTES)),
        b"snappy" => {
            let (packed, checksum) = packed.split_last_chunk().ok_or(ErrorKind::UnexpectedEof)?;
            out.resize(snap::raw::decompress_len(packed)?.min(limit + 1), 0);
            let is_whole = snap::raw::Decoder::new().decompress(packed, out).is_ok()
                && crc32fast::hash(out).to_be_bytes() == *checksum;
            return if is_whole || out.len() > limit { Ok(()) } else { Err(ErrorKind::InvalidData.into()) };
        }
        _ => Box::new(packed),
    };
    reader.take(limit as u64 + 1).read_to_end(out)?;
    Ok(())
}

impl Container {
    /// Reads the header or opens the next block. False if the window does not hold all of it.
    fn open_next(&mut self, window: &mut Window) -> Result<bool, FileError> {
        let mut cursor = Cursor(&window.bytes[window.start..]);
        let limit = BLOCK_MESSAGES * window.message_bytes;
        let place = self
            .header
            .as_ref()
            .map_or_else(|| "its header".to_owned(), |_| format!("the block after record {}", self.number));
        let damaged = |fault| FileError::Block { place: place.clone(), fault };
        let available = cursor.0.len();
        let short = |fault| match fault {
            BlockFault::Encoding(Fault::CutShort) if available > limit => Err(damaged(BlockFault::TooLarge(limit))),
            BlockFault::Encoding(Fault::CutShort) if !window.ended || available == 0 => Ok(false),
            _ => Err(damaged(fault)),
        };
        if let Some(header) = &self.header {
            let (count, packed) = match block(&mut cursor, &header.sync) {
                Ok(block) => block,
                Err(fault) => return short(fault),
            };
            unpack(&header.codec, packed, limit, &mut self.block).map_err(|_| damaged(BlockFault::Compression))?;
            if self.block.len() > limit || count > limit as u64 {
                return Err(damaged(BlockFault::TooLarge(limit)));
            }
            self.at = 0;
            self.left = count;
        } else {
            let ([schema, codec], sync) = match header(&mut cursor) {
                Ok(header) => header,
                Err(fault) => return short(fault.into()),
            };
            if !matches!(codec, b"null" | b"deflate" | b"snappy" | b"zstandard" | b"bzip2" | b"xz") {
                return Err(FileError::UnknownCodec(codec[..codec.len().min(20)].escape_ascii().to_string()));
            }
            let schema = Arc::new(Schema::parse(&String::from_utf8_lossy(schema), &BTreeMap::new())?);
            window.origin = Origin::Avro(schema.clone());
            self.header = Some(Header { schema, codec: codec.to_vec(), sync });
        }
        window.start = window.bytes.len() - cursor.0.len();
        window.scanned = window.start;
        Ok(true)
    }
}

impl Splitter for Container {
    fn split(&mut self, window: &mut Window) -> Result<(), FileError> {
        window.has_more = true;
        while window.has_more && !window.is_full() {
            match &self.header {
                Some(Header { schema, .. }) if self.left > 0 => {
                    // Only its schema says where a record ends, so none after a damaged one can be found.
                    let rest = &self.block[self.at..];
                    let number = self.number + 1;
                    let length = schema.length(rest).map_err(|fault| FileError::Record { number, fault })?;
                    window.rewrite(number, |out| {
                        out.extend(schema.single_object_header());
                        out.extend_from_slice(&rest[..length]);
                    });
                    self.at += length;
                    self.left -= 1;
                    self.number = number;
                }
                _ if self.at < self.block.len() => {
                    return Err(FileError::TrailingBytes(self.number));
                }
                _ => window.has_more = self.open_next(window)?,
            }
        }
        Ok(())
    }
}
