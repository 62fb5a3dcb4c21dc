//! Where a JPEG ends. Decoders do not say, and paint the rest of a torn one grey.

use std::ops::Range;

const START_OF_IMAGE: u8 = 0xD8;
pub const END_OF_IMAGE: u8 = 0xD9;

/// The first frame in `stream`, once its end has come. A frame that was cut short ends where the next starts.
pub fn first_frame(stream: &[u8]) -> Option<Range<usize>> {
    let start = memchr::memmem::find(stream, &[0xFF, START_OF_IMAGE, 0xFF])?;
    let mut at = start + 2;
    loop {
        at += memchr::memchr(0xFF, stream.get(at..)?)?;
        match *stream.get(at + 1)? {
            START_OF_IMAGE => return Some(start..at),
            END_OF_IMAGE => return Some(start..at + 2),
            // Stuffing, restart markers and padding have no body.
            0x00..0xC0 | 0xD0..=0xD7 | 0xFF => at += 1,
            // A body may hold anything, even a thumbnail with markers of its own.
            _ => at += 2 + usize::from(u16::from_be_bytes(*stream.get(at + 2..)?.first_chunk()?)),
        }
    }
}

pub(super) fn is_whole(file: &[u8]) -> bool {
    first_frame(file).is_some_and(|frame| file[frame].ends_with(&[0xFF, END_OF_IMAGE]))
}
