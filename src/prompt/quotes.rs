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

/// The bytes of each letter and digit, with its place. Escapes are undone, so that a text reads the
/// same in JSON and out of it.
fn for_each_letter(text: &str, mut take: impl FnMut(u8, Range<usize>)) {
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let escaped = text[at..].trim_start_matches('\\');
        let slashes = text.len() - at - escaped.len();
        let code = || u32::from_str_radix(escaped.strip_prefix('u')?.get(..4)?, 16).ok();
        let (letter, length) = match slashes {
            0 => (Some(first), first.len_utf8()),
            _ if code().is_some() => (code().and_then(char::from_u32), slashes + 5),
            _ => (None, slashes + usize::from(escaped.starts_with(['n', 'r', 't']))),
        };
        if let Some(letter) = letter.filter(|letter| letter.is_alphanumeric()) {
            letter.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| take(byte, at..at + length));
        }
        at += length;
    }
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
            ("the context length is 4,100", "the context length is 4,100"),
        ] {
            assert_eq!(without_quotes(said, private), shown);
        }
    }
}
