//! Text and numbers as people are shown them. What comes from messages and contracts is made safe here.

/// At most `max_bytes` on one line, with whatever could move a cursor or reorder the line spelled out.
pub fn one_line(text: &str, max_bytes: usize) -> String {
    let mut line = String::new();
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
        if line.len() > max_bytes {
            break;
        }
    }
    cut(line, max_bytes)
}

pub fn cut(mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes.saturating_sub('…'.len_utf8())));
        text.push('…');
    }
    text
}

/// `18,211`.
pub fn count(number: impl Into<i128>) -> String {
    let number: i128 = number.into();
    let digits = number.unsigned_abs().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{}", if number < 0 { "-" } else { "" }, groups.join(","))
}

/// With as many decimals as it takes not to pass for all or for none.
pub fn percent(share: f64) -> String {
    let gap = share.min(1.0 - share) * 100.0;
    let decimals = (2..9).find(|decimals| gap <= 0.0 || gap * 10_f64.powi(*decimals) >= 1.0).unwrap_or(9);
    let text = format!("{:.*}", decimals.unsigned_abs() as usize, share * 100.0);
    format!("{}%", text.trim_end_matches('0').trim_end_matches('.'))
}

/// `*` stands for any run of characters.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

/// `1 message`, `18,211 messages`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// With four significant digits, or all those before the point.
pub fn number(value: f64) -> String {
    if value.abs() >= 1_000.0 || value == 0.0 {
        return count(value.round() as i128);
    }
    let decimals = (3.0 - value.abs().log10().floor()).min(12.0) as usize;
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}
