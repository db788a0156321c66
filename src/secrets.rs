//! Keys and passwords, and keeping them out of everything that is written or shown.

use std::path::Path;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use serde_json::Value;

pub const REDACTED: &str = "<redacted>";
/// A flag's, a variable's or a field's name that says that its value is secret. Every start compiles
/// this several times, which Unicode's `\w` would make the slowest part of it.
const SECRET_NAME: &str = concat!(
    r"(?:[[:word:][:^ascii:].-]*(?i:key|api[_-]?keys|token|secrets?|passwords?|passwd|authorization",
    r"|credentials?|cookie|signature|bearer|_pwd)(?i:_[0-9]+|_base)?",
    r"|(?:[[:word:][:^ascii:].-]*[_.-])?(?i:pass|pat|auth|sig))"
);
/// Names that look as if they held a secret, and do not.
const HARMLESS_ENDINGS: [&str; 7] =
    ["bos_token", "eos_token", "pad_token", "unk_token", "cache_key", "sort_key", "public_key"];
/// A shorter value in the environment is a stand-in such as `EMPTY`, and may well be a word too.
const LEAST_INHERITED_BYTES: usize = 8;

/// Replaces known secret values wherever they turn up, such as in a server's error or log.
#[derive(Clone, Debug, Default)]
pub struct Redactor(Option<Regex>);

impl Redactor {
    pub fn new(secrets: Vec<String>) -> Self {
        let mut secrets: Vec<_> = secrets.iter().flat_map(|secret| spellings(secret)).collect();
        secrets.retain(|secret| !secret.is_empty());
        // A secret that holds another must match first.
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
        let pattern = |secret: &String| match regex::escape(secret) {
            // A header value such as `1` must not garble every number that holds it.
            short if secret.len() < 6 => format!(r"\b{{start-half}}{short}\b{{end-half}}"),
            long => long,
        };
        // A URL's password travels encoded, and a server may echo it so.
        let basic = r"Basic [A-Za-z0-9+/]{4,}=*".to_owned();
        let any = secrets.iter().map(pattern).chain([basic]).collect::<Vec<_>>().join("|");
        let build = || regex::RegexBuilder::new(&any).size_limit(usize::MAX).build();
        Self((!secrets.is_empty()).then(|| build().expect("escaped literals form a pattern")))
    }

    /// Foreign text as one short line that is safe to store and show.
    pub fn clean(&self, foreign: &str) -> String {
        crate::text::excerpt(&self.redact(foreign), 400)
    }

    pub fn redact(&self, text: &str) -> String {
        match &self.0 {
            Some(secrets) => secrets.replace_all(text, REDACTED).into_owned(),
            None => text.to_owned(),
        }
    }
}

/// As it is, inside JSON, inside a URL, and a line at a time as a log has it.
fn spellings(secret: &str) -> Vec<String> {
    const IN_A_URL: &percent_encoding::AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let json = Value::from(secret).to_string();
    let lines = secret.lines().filter(|line| line.len() >= LEAST_INHERITED_BYTES);
    let whole = [
        secret.to_owned(),
        json[1..json.len() - 1].to_owned(),
        utf8_percent_encode(secret, IN_A_URL).to_string(),
        percent_decode_str(secret).decode_utf8_lossy().into_owned(),
    ];
    whole.into_iter().chain(lines.map(str::to_owned)).collect()
}

pub fn is_secret_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("^(?:-hft|{SECRET_NAME})$")).expect("a valid pattern")
    });
    let plain = name.to_ascii_lowercase().replace('-', "_");
    NAME.is_match(name) && !HARMLESS_ENDINGS.iter().any(|ending| plain.ends_with(ending))
}

/// The secrets of ctxdive's own environment, which a launched server inherits and may print.
pub fn inherited() -> &'static [String] {
    static FOUND: LazyLock<Vec<String>> = LazyLock::new(|| {
        let known = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some(in_variable(name.to_str()?, value.to_str()?.trim()))
        };
        std::env::vars_os().filter_map(known).flatten().collect()
    });
    &FOUND
}

/// `HF_TOKEN_WORK` holds one, but `HF_TOKEN_PATH` says where one is.
fn is_secret_variable(name: &str) -> bool {
    let has_a_secret_word = ["_TOKEN_", "_SECRET_", "_PASSWORD_", "_API_KEY_"]
        .iter()
        .any(|word| format!("_{name}").contains(word));
    let says_something_else =
        ["_PATH", "_FILE", "_DIR", "_URL", "_NAME", "_ID", "_LIMIT", "_COUNT", "_SIZE"]
            .iter()
            .any(|ending| name.ends_with(ending));
    is_secret_name(name) || (has_a_secret_word && !says_something_else)
}

fn in_variable(name: &str, value: &str) -> Vec<String> {
    let is_secret = is_secret_variable(name) && !Path::new(value).exists();
    let within = in_words(&[value.to_owned()]).into_iter().map(|(_, secret)| secret);
    let all = is_secret.then(|| value.to_owned()).into_iter().chain(within);
    all.filter(|secret| secret.len() >= LEAST_INHERITED_BYTES).collect()
}

/// The secrets of a command line, each with the name of its flag, variable or field.
pub fn in_words(words: &[String]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (index, word) in words.iter().enumerate() {
        if word.starts_with('-') && is_secret_name(word) {
            // vLLM takes several keys after one flag, and llama.cpp a list with commas.
            let more = |value: &&String| word.starts_with("--api-key") && !value.starts_with('-');
            let values = words
                .get(index + 1)
                .into_iter()
                .chain(words.iter().skip(index + 2).take_while(more));
            found.extend(
                values.flat_map(|value| value.split(',')).map(|key| (word.clone(), key.to_owned())),
            );
        }
        // To docker, the same flag gives a user and a group.
        if matches!(word.as_str(), "-u" | "--user")
            && words[..index].iter().any(|it| it.ends_with("curl"))
        {
            let password = words.get(index + 1).and_then(|user| user.split_once(':'));
            found.extend(password.map(|(_, password)| (word.clone(), password.to_owned())));
        }
        if word.contains(char::is_whitespace) {
            // A whole command given to ssh or `sh -c`.
            let inner = shlex::split(word).filter(|inner| inner.len() > 1);
            found.extend(in_words(&inner.unwrap_or_default()));
        }
        match word.split_once('=').filter(|(name, _)| is_secret_variable(name)) {
            Some((name, value)) => {
                let value = value.strip_prefix("Bearer ").unwrap_or(value);
                found.extend(value.split(',').map(|key| (name.to_owned(), key.to_owned())))
            }
            None => found.extend(in_text(word)),
        }
        found.extend(url_password(word).map(|password| ("url".to_owned(), password.to_owned())));
    }
    found
}

/// Named values anywhere in a text: JSON's fields, a URL's query, a list of variables, a header.
pub fn in_text(text: &str) -> Vec<(String, String)> {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        let values = [
            r#"\\?["']?\s*[:=]\s*\[?\s*(?:"(?<a>(?:[^"\\]|\\.)+)"|'(?<b>[^']+)'|\\"(?<c>[^"\\]+)\\")"#,
            r#"=(?i:bearer(?:\s+|%20))?(?<d>[^\s'"&,;#]+)"#,
        ];
        let header = r#"(?:(?m:^)[ \t]*|[='"])(?<header>NAME):\s*(?i:(?:bearer|basic|token)\s+)?(?<e>[^'"\n]+)"#;
        let any = format!(r"\b(?<name>NAME)(?:{})|{header}", values.join("|"));
        Regex::new(&any.replace("NAME", SECRET_NAME)).expect("a valid pattern")
    });
    let pair = |found: regex::Captures| {
        let name = found.name("name").or(found.name("header"))?.as_str();
        let value = ["a", "b", "c", "d", "e"].into_iter().find_map(|group| found.name(group))?;
        // JSON's escapes are undone, since a server prints the value itself.
        let plain = serde_json::from_str(&format!("\"{}\"", value.as_str()));
        let values =
            [Some(value.as_str().to_owned()), plain.ok().filter(|it| it != value.as_str())];
        is_secret_name(name).then(|| values.map(|value| Some((name.to_owned(), value?))))
    };
    let pairs = PAIR.captures_iter(text).filter_map(pair).flatten().flatten();
    pairs.chain(later_in_lists(text)).collect()
}

fn later_in_lists(text: &str) -> impl Iterator<Item = (String, String)> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r#"\b({SECRET_NAME})\\?["']?\s*[:=]\s*\[[^\],]*,([^\]]*)\]"#))
            .expect("a valid pattern")
    });
    let lists = LIST.captures_iter(text).map(|found| found.extract().1);
    lists.filter(|[name, _]| is_secret_name(name)).flat_map(|[name, items]| {
        let items = items.split(',').map(|item| item.trim_matches([' ', '"', '\'', '\\']));
        items.map(|item| (name.to_owned(), item.to_owned()))
    })
}

/// The password of a URL as it was typed, or the user's name where it stands alone as a key.
pub fn url_password(url: &str) -> Option<&str> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    // An image's digest, `name:tag@sha256:…`, has the same shape.
    let (user_info, _) = rest.rsplit_once('@').filter(|_| !rest.contains("@sha256:"))?;
    let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
    let secret =
        if password.is_empty() { url.starts_with("http").then_some(user)? } else { password };
    (!user.contains(['/', ' '])).then_some(secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets_of(line: &str) -> Vec<String> {
        in_words(&shlex::split(line).unwrap()).into_iter().map(|(_, value)| value).collect()
    }

    #[test]
    fn finds_secrets_however_a_launch_line_spells_them() {
        assert_eq!(secrets_of("server --api-key one,two -c 4096"), ["one", "two"]);
        assert_eq!(secrets_of("server --api-key=one --hf-token two model"), ["one", "two"]);
        assert_eq!(secrets_of("vllm --api-key one two --port 1"), ["one", "two"]);
        assert_eq!(secrets_of("docker run -e HF_TOKEN=one image"), ["one"]);
        assert_eq!(
            secrets_of("env HF_TOKEN_2=one SECRET_KEY_BASE=two MYSQL_PWD=3 x"),
            ["one", "two", "3"]
        );
        assert_eq!(
            secrets_of("x --api-keys one two --auth.token 3 --bearer 4"),
            ["one", "two", "3", "4"]
        );
        assert_eq!(secrets_of("docker run -u 1:1 image curl -u me:one"), ["one"]);
        assert_eq!(secrets_of(r#"x '{"api_keys":["one","two"]}'"#), ["one", "two"]);
        assert_eq!(secrets_of("ssh box 'server --api-key one -np 1'"), ["one"]);
        assert_eq!(secrets_of("fetch https://me:one@example.com/x"), ["one"]);
        assert_eq!(
            secrets_of("env AUTHKEY=one fetch http://two@example.com ssh me@box"),
            ["one", "two"]
        );
        assert!(
            secrets_of("server --max-total-tokens 9 --api-key-file keys --tokenizer t").is_empty()
        );
    }

    #[test]
    fn finds_named_values_inside_an_argument() {
        for word in [
            r#"{"a": {"hf_token": "s3cret", "eos_token": "</s>", "max_token": 9}}"#,
            r#"--config={'password':'s3cret'}"#,
            r#"{"outer": "{\"api_key\": \"s3cret\"}"}"#,
            "https://models.example/m.gguf?download=1&X-Amz-Signature=s3cret#top",
            "Authorization: Bearer s3cret",
            "--header=X-Api-Key:s3cret",
            "--export=ALL,HF_TOKEN=s3cret,A=1",
            "OTLP_HEADERS=Authorization=Bearer%20s3cret",
            "model: m\n  api_key: s3cret\n",
        ] {
            let mut found: Vec<_> =
                in_words(&[word.into()]).into_iter().map(|(_, it)| it).collect();
            found.dedup();
            assert_eq!(found, ["s3cret"], "{word}");
        }
    }

    #[test]
    fn the_environment_gives_keys_but_no_paths_or_stand_ins() {
        assert_eq!(in_variable("HF_TOKEN_2", "hf_abcdefgh"), ["hf_abcdefgh"]);
        assert_eq!(in_variable("HTTPS_PROXY", "http://me:longsecret@proxy:1"), ["longsecret"]);
        for (name, value) in [
            ("API_KEY", "EMPTY"),
            ("SSH_AUTH_SOCK", "/run/agent.1"),
            ("TOKENIZERS", "parallel"),
            ("AUTH_HOST", "localhost"),
            ("CACHE_KEY", "qwen3-32b-awq"),
            ("HF_TOKEN_PATH", "/nowhere/token"),
        ] {
            assert_eq!(in_variable(name, value), [""; 0], "{name}");
        }
    }

    #[test]
    fn a_secret_is_hidden_inside_json_and_urls_too() {
        let redactor = Redactor::new(vec!["pa\"ss word".into()]);
        assert_eq!(redactor.redact(r#"pa\"ss word pa%22ss%20word"#), "<redacted> <redacted>");
    }

    #[test]
    fn short_secrets_are_hidden_only_where_they_stand_alone() {
        let redactor = Redactor::new(vec!["1".into(), "sk-abcdef".into()]);
        assert_eq!(redactor.redact("1 of 8192, xsk-abcdefx"), "<redacted> of 8192, x<redacted>x");
    }
}
