//! Keys and passwords, and keeping them out of everything that is written or shown.

use std::sync::LazyLock;

use regex::Regex;

pub const REDACTED: &str = "<redacted>";

/// A flag's or a variable's name that says that its value is secret.
const SECRET_NAME: &str = r"(?i:[\w-]*(?:key|token|secret|password|passwd|authorization))";

/// Replaces known secret values wherever they turn up, such as in a server's error or log.
#[derive(Clone, Debug, Default)]
pub struct Redactor(Option<Regex>);

impl Redactor {
    pub fn new(mut secrets: Vec<String>) -> Self {
        secrets.retain(|secret| !secret.is_empty());
        // A secret that holds another must match first.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let pattern = |secret: &String| match regex::escape(secret) {
            // A header value such as `1` must not garble every number that holds it.
            short if secret.len() < 6 => format!(r"\b{{start-half}}{short}\b{{end-half}}"),
            long => long,
        };
        // A URL's password travels encoded, and a server may echo it so.
        let any = secrets
            .iter()
            .map(pattern)
            .chain([r"Basic [A-Za-z0-9+/]{4,}=*".to_owned()])
            .collect::<Vec<_>>()
            .join("|");
        Self(
            (!secrets.is_empty())
                .then(|| Regex::new(&any).expect("escaped literals form a pattern")),
        )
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

pub fn is_secret_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("^(?:-hft|{SECRET_NAME})$")).expect("a valid pattern")
    });
    NAME.is_match(name)
}

/// The secrets of a command line, each with the name of its flag or variable.
pub fn in_words(words: &[String]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (index, word) in words.iter().enumerate() {
        if word.starts_with('-') && is_secret_name(word) {
            // vLLM takes several keys after one flag, and llama.cpp a list with commas.
            let more = |value: &&String| word == "--api-key" && !value.starts_with('-');
            let values = words
                .get(index + 1)
                .into_iter()
                .chain(words.iter().skip(index + 2).take_while(more));
            found.extend(
                values.flat_map(|value| value.split(',')).map(|key| (word.clone(), key.to_owned())),
            );
        }
        if word.contains(char::is_whitespace) {
            // A whole command given to ssh or `sh -c`.
            let inner = shlex::split(word).filter(|inner| inner.len() > 1);
            found.extend(in_words(&inner.unwrap_or_default()));
        }
        let assignment = word.strip_prefix("--env=").unwrap_or(word).split_once('=');
        if let Some((name, value)) = assignment.filter(|(name, _)| is_secret_name(name)) {
            found.extend(value.split(',').map(|key| (name.to_owned(), key.to_owned())));
        }
        found.extend(url_password(word).map(|password| ("url".to_owned(), password.to_owned())));
    }
    found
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
    fn short_secrets_are_hidden_only_where_they_stand_alone() {
        let redactor = Redactor::new(vec!["1".into(), "sk-abcdef".into()]);
        assert_eq!(redactor.redact("1 of 8192, xsk-abcdefx"), "<redacted> of 8192, x<redacted>x");
    }
}
