//! How much of a value people are shown.

/// Stands for a sensitive value.
pub const MASK: &str = "***";

/// Appends at most about `limit` bytes of text, with a mark if there was more. What is not UTF-8 is replaced, and
/// control characters are escaped, since the text may reach a terminal.
pub(crate) fn cut(text: &[u8], limit: usize, out: &mut String) {
    let mut end = text.len().min(limit);
    while end + 3 > limit && end > 0 && text.get(end).is_some_and(|byte| byte & 0xc0 == 0x80) {
        end -= 1;
    }
    let kept = String::from_utf8_lossy(&text[..end]);
    if kept.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        out.push_str(&kept);
    } else {
        for letter in kept.chars() {
            if letter.is_control() { out.push_str(&format!("\\u{:04x}", u32::from(letter))) } else { out.push(letter) }
        }
    }
    if end < text.len() {
        out.push('…');
    }
}
