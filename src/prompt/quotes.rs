//! Finds a user's private text where a server quotes it, however it was escaped or cut short.

use std::collections::HashMap;
use std::ops::Range;

const HIDDEN: &str = "<your text>";
/// Of letters and digits. Two or three words, which seldom match by chance.
const QUOTE_BYTES: usize = 12;

/// `said` without the words that it shares with `private`.
pub fn without_quotes(said: &str, private: &str) -> String {
    let (mut letters, mut places) = (Vec::new(), Vec::new());
    for_each_letter(said, |byte, place| {
        letters.push(byte);
        places.push(place);
    });
    let mut is_quoted: HashMap<_, _> =
        letters.windows(QUOTE_BYTES).map(|run| (run, false)).collect();
    let mut last = [0; QUOTE_BYTES];
    for_each_letter(private, |byte, _| {
        last.rotate_left(1);
        last[QUOTE_BYTES - 1] = byte;
        is_quoted.get_mut(&last[..]).into_iter().for_each(|seen| *seen = true);
    });

    let (mut shown, mut from) = (String::new(), 0);
    for (run, places) in letters.windows(QUOTE_BYTES).zip(places.windows(QUOTE_BYTES)) {
        if !is_quoted[run] {
            continue;
        }
        let (start, end) = (places[0].start, places[QUOTE_BYTES - 1].end);
        if from == 0 || said.get(from..start).is_some_and(|gap| gap.contains(char::is_alphanumeric))
        {
            shown.extend([&said[from..start], HIDDEN]);
        }
        from = end;
    }
    shown + &said[from..]
}

/// The bytes of each letter and digit in lower case, with its place. Escapes are undone, so that a
/// text reads the same in JSON, in a URL, in HTML and out of them.
fn for_each_letter(text: &str, mut take: impl FnMut(u8, Range<usize>)) {
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let (letter, length) = unescape(&text[at..]).unwrap_or((first, first.len_utf8()));
        if letter.is_alphanumeric() {
            for lower in letter.to_lowercase() {
                lower.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| take(byte, at..at + length));
            }
        }
        at += length;
    }
}

/// The character that an escape at the start of `text` stands for, and the escape's length. A space
/// stands for any that is no letter.
fn unescape(text: &str) -> Option<(char, usize)> {
    let from_code = |digits: &str, radix| char::from_u32(u32::from_str_radix(digits, radix).ok()?);
    match text.as_bytes()[0] {
        b'%' => escaped_bytes(text, "%"),
        b'&' => {
            let end = text.bytes().take(10).position(|byte| byte == b';')?;
            let name = &text[1..end];
            let letter = match (name.strip_prefix("#x"), name.strip_prefix('#')) {
                (Some(digits), _) => from_code(digits, 16),
                (_, Some(digits)) => from_code(digits, 10),
                _ => ["amp", "lt", "gt", "quot", "apos", "nbsp"].contains(&name).then_some(' '),
            };
            Some((letter?, end + 1))
        }
        b'\\' => {
            let escaped = text.trim_start_matches('\\');
            let slashes = text.len() - escaped.len();
            let code = escaped.strip_prefix('u').and_then(|digits| from_code(digits.get(..4)?, 16));
            let control = (' ', slashes + usize::from(escaped.starts_with(['n', 'r', 't'])));
            let bytes =
                || escaped_bytes(text, &text[..slashes + escaped.strip_prefix('x').map(|_| 1)?]);
            code.map(|letter| (letter, slashes + 5)).or_else(bytes).or(Some(control))
        }
        _ => None,
    }
}

/// One character whose bytes each follow `prefix` in hexadecimal: of UTF-8, or else of Latin-1.
fn escaped_bytes(text: &str, prefix: &str) -> Option<(char, usize)> {
    let width = prefix.len() + 2;
    let byte = |index: usize| {
        u8::from_str_radix(text.get(index * width..)?.strip_prefix(prefix)?.get(..2)?, 16).ok()
    };
    let bytes: Vec<_> = (0..4).map_while(byte).collect();
    let whole = bytes.utf8_chunks().next()?.valid().chars().next();
    Some(whole.map_or((bytes[0].into(), width), |letter| (letter, letter.len_utf8() * width)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_hidden_in_every_spelling_and_the_servers_own_words_stay() {
        let private = "Zoë Quill owes 4,100.\nHer ward is \"Larch\". 患者の名前は山田です。";
        for (said, shown) in [
            ("too long: Zoë Quill owes 4,100. Her", "too long: <your text>"),
            (
                r#"{"input":"Zo\u00eb Quill owes 4,100.\nHer ward is \"Larch\"","n":1}"#,
                r#"{"input":"<your text>\"","n":1}"#,
            ),
            (r"got '100.\\nHer ward is \\'La…", "got '<your text>…"),
            ("bad 名前は山田 here", "bad <your text> here"),
            ("bad Zo%C3%AB%20Quill%20owes%204 here", "bad <your text> here"),
            (r"b'Zo\xc3\xab Quill owes 4'", "b'<your text>'"),
            ("bad her ward is &quot;larch&#34;", "bad <your text>&#34;"),
            ("the context length is 4,100", "the context length is 4,100"),
        ] {
            assert_eq!(without_quotes(said, private), shown);
        }
    }
}
