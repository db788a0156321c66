//! Keeps host names, home folders and secrets out of the reports that people share.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::record::Record;
use crate::secrets::{self, REDACTED, Redactor};
use crate::text::printable;

/// Names that many machines have, and that reports also use as words.
const COMMON_WORDS: &str = "server client host api gpu cpu cuda model cache llama ollama vllm \
                            sglang prefill decode baseline old new main test run the linux ubuntu \
                            debian fedora darwin docker";
/// Advice and launch lines point to these.
const PUBLIC_HOSTS: &str = "localhost github.com huggingface.co hf.co";
/// `ggml.c:1234` in a log is not an address.
const SOURCE_FILES: &str = "c cc cpp cu cuh h hpp m go py rs";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// The places in which a word is a host. `user` is dropped.
static ADDRESSES: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    const HOST: &str = r"(?<host>\[[0-9A-Fa-f:.]+\]|\w(?:[\w.-]*\w)?)";
    [
        format!(r"://(?<user>[^\s/]*@)?{HOST}"),
        format!(r"\bssh(?:'? +'?-[bBcDEeFIiJLlmOopQRSWw] *\S+|'? +'?-\w+)*'? +'?(?<user>[\w.-]+@)?{HOST}"),
        format!(r"(?:--host(?:name)?|--nodelist|--master[-_]addr|[A-Z_]*_HOST)[= ]'?{HOST}"),
        r"(?<user>[\w.-]+(?::[^\s@]*)?@)?(?<host>\[[0-9A-Fa-f]*:[0-9A-Fa-f:.]+\]|[A-Za-z][\w.-]*):(?:\d{4,5}|80|443)\b".into(),
        r"\b(?<user>[\w.-]+@)?(?<host>[1-9]\d{0,2}(?:\.(?:25[0-5]|2[0-4]\d|1?\d?\d)){3})\b".into(),
        r"\b(?<user>[\w.-]+@)(?<host>[A-Za-z][\w-]*(?:\.[A-Za-z][\w-]*)+)".into(),
    ]
    .map(|pattern| regex(&pattern))
});
static HOME: LazyLock<Regex> = LazyLock::new(|| {
    let windows = r#"[A-Za-z]:\\+(?i:users)\\+(?<a>[^\\'"\n]+)(?<end>\\)"#;
    let other = r#"(?:[A-Za-z]:)?(?:[\\/]+[\w.-]+)*?[\\/]+(?:home|Users)[\\/]+(?:(?<c>[\w.-]+(?: \w[\w.-]*){1,3})(?<slash>/)|(?<b>[^\\/\s'",:;)]+))"#;
    regex(&format!(r"{windows}|{other}|\B/root\b"))
});
/// What may be an IPv6 address without brackets.
static COLONS: LazyLock<Regex> = LazyLock::new(|| regex(r"[\w.]*:[\w.]*:[\w:.]*\w"));
static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"/?\w(?:[\w.-]*\w)?"));
/// A result folder's default name ends in its server's.
static RESULT_FOLDER: LazyLock<Regex> = LazyLock::new(|| regex(r"\b(\d{8}-\d{6})-[\w-]+"));
static KEY: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?<scheme>Bearer )[\w.~+/=-]{6,}|\b(?:sk-|hf_)[\w-]{16,}"));

#[derive(Default)]
pub struct Privacy {
    /// Numbered as they were met, so that two servers can still be told apart.
    hosts: HashMap<String, usize>,
    users: HashSet<String>,
    /// A name with a tag, such as `magistral:2506`, looks like a host with a port.
    models: HashSet<String>,
    home: Option<String>,
    redactor: Redactor,
}

impl Privacy {
    /// Learns the names in these runs' plans and those of this machine, to know them anywhere.
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Record>, other_models: &[&str]) -> Self {
        let (mut privacy, mut keys) = (Self::default(), Vec::new());
        let records = Vec::from_iter(records);
        let asked = records.iter().flat_map(|it| &it.run.plan.variants).flat_map(|it| &it.model);
        let served =
            records.iter().flat_map(|it| it.visits.values()).flat_map(|visit| &visit.identity);
        let models = asked.chain(served.flat_map(|server| &server.model)).map(String::as_str);
        // An address is found from after the last slash.
        let names =
            models.chain(other_models.iter().copied()).filter_map(|model| model.rsplit('/').next());
        privacy.models = names.map(str::to_owned).collect();
        for run in records.iter().map(|record| &record.run) {
            let urls = run.plan.variants.iter().map(|variant| &variant.url);
            urls.for_each(|url| {
                privacy.learn(&format!("://{}", url.rsplit("://").next().unwrap_or(url)))
            });
            privacy.learn_all(&serde_json::to_value(run).unwrap_or_default(), &mut keys);
        }
        if let Ok(name) = sysinfo::System::host_name() {
            privacy.learn(&format!("://{name} ://{}", name.split('.').next().unwrap_or(&name)));
        }
        let home = std::env::home_dir().filter(|home| home.components().count() > 2);
        privacy.home = home.map(|home| home.to_string_lossy().trim_end_matches('/').to_owned());
        privacy.learn(&privacy.home.clone().unwrap_or_default());
        keys.retain(|key| key != REDACTED);
        keys.sort();
        keys.dedup();
        Self { redactor: Redactor::new(keys), ..privacy }
    }

    fn learn_all(&mut self, value: &Value, keys: &mut Vec<String>) {
        match value {
            Value::String(text) => self.learn(text),
            Value::Object(fields) => fields.values().for_each(|value| self.learn_all(value, keys)),
            Value::Array(items) if items.iter().all(Value::is_string) => {
                let words: Vec<_> =
                    items.iter().filter_map(Value::as_str).map(String::from).collect();
                keys.extend(secrets::in_words(&words).into_iter().map(|(_, key)| key));
                self.learn(&words.join(" "));
            }
            Value::Array(items) => items.iter().for_each(|value| self.learn_all(value, keys)),
            _ => {}
        }
    }

    fn learn(&mut self, text: &str) {
        for found in ADDRESSES.iter().flat_map(|address| address.captures_iter(text)) {
            let (host, number) = (found["host"].to_lowercase(), self.hosts.len() + 1);
            if is_private(&host) && !self.names_a_model(text, &found) {
                self.hosts.entry(host).or_insert(number);
            }
        }
        let users = HOME
            .captures_iter(text)
            .filter_map(|found| ["a", "b", "c"].into_iter().find_map(|group| found.name(group)));
        self.users.extend(users.map(|user| user.as_str().to_owned()));
    }

    /// Also makes the text printable.
    pub fn clean(&self, text: &str) -> String {
        self.clean_with_home(text, "~")
    }

    /// With `mark` for each home folder.
    pub fn clean_with_home(&self, text: &str, mark: &str) -> String {
        let mut text = self.redactor.redact(&printable(text));
        for (name, secret) in secrets::in_text(&text) {
            let named = format!(
                r"({}\W*(?i:bearer |basic |token )?){}",
                regex::escape(&name),
                regex::escape(&secret)
            );
            text = regex(&named).replace_all(&text, format!("${{1}}{REDACTED}")).into_owned();
        }
        text = KEY.replace_all(&text, format!("${{scheme}}{REDACTED}")).into_owned();
        if let Some(home) = &self.home {
            text = text.replace(&format!("{home}/"), &format!("{mark}/"));
        }
        text = HOME.replace_all(&text, format!("{mark}$end$slash")).into_owned();
        text = RESULT_FOLDER.replace_all(&text, "$1").into_owned();
        for address in ADDRESSES.iter() {
            text = address
                .replace_all(&text, |found: &Captures| match self.names_a_model(&text, found) {
                    true => found[0].to_owned(),
                    false => self.hide_address(found),
                })
                .into_owned();
        }
        text = COLONS.replace_all(&text, hide_ipv6).into_owned();
        WORD.replace_all(&text, |found: &Captures| self.hide_word(&found[0])).into_owned()
    }

    fn names_a_model(&self, text: &str, found: &Captures) -> bool {
        let (before, rest) = text.split_at(found.get_match().start());
        let word = rest.split(|c: char| !c.is_alphanumeric() && !"_.:-".contains(c)).next();
        let is_a_tag = found[0].contains(':') && !found[0].contains(['/', '@', ' ', '=']);
        is_a_tag
            && (before.ends_with("model=")
                || word.is_some_and(|word| self.models.contains(word.trim_end_matches(['.', ':']))))
    }

    fn alias(&self, host: &str) -> Option<String> {
        self.hosts.get(&host.to_lowercase()).map(|number| format!("host{number}"))
    }

    fn hide_address(&self, found: &Captures) -> String {
        let (whole, host) = (found.get_match(), found.name("host").expect("each pattern has one"));
        let start = found.name("user").unwrap_or(host).start() - whole.start();
        let shown = match is_private(&host.as_str().to_lowercase()) {
            true => self.alias(host.as_str()).unwrap_or("host".into()),
            false => host.as_str().to_owned(),
        };
        format!("{}{shown}{}", &found[0][..start], &found[0][host.end() - whole.start()..])
    }

    fn hide_word(&self, word: &str) -> String {
        let name = word.trim_start_matches('/');
        let slash = &word[..word.len() - name.len()];
        let is_common = name.len() < 3 || is_among(&name.to_lowercase(), COMMON_WORDS);
        let user = (!slash.is_empty() && self.users.contains(name)).then(|| "user".to_owned());
        let hidden = self.alias(name).or(user).filter(|_| !is_common);
        hidden.map_or_else(|| word.to_owned(), |hidden| format!("{slash}{hidden}"))
    }
}

fn hide_ipv6(found: &Captures) -> String {
    // `Add::add` in a log is no address, though its letters are digits too.
    let is_address = found[0].parse::<IpAddr>().is_ok() && found[0].contains(char::is_numeric);
    if is_address && is_private(&found[0]) { "host".into() } else { found[0].to_owned() }
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn is_private(host: &str) -> bool {
    let is_alias =
        host.strip_prefix("host").is_some_and(|rest| rest.bytes().all(|b| b.is_ascii_digit()));
    let is_file = host.rsplit_once('.').is_some_and(|(_, ending)| is_among(ending, SOURCE_FILES));
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => !address.is_loopback() && !address.is_unspecified(),
        Err(_) => !is_alias && !is_file && !is_among(host, PUBLIC_HOSTS) && !host.starts_with('['),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_who_and_where_and_keeps_the_rest() {
        let mut privacy = Privacy::of([], &["team/magistral:2506-q4", "mistral:2407"]);
        privacy.hosts.clear();
        privacy.learn("http://Box:8000 ssh -p 22 -t kim@gpu7.lab.example run /home/kim/x ://vllm");
        for (given, shown) in [
            (
                "box:8000 refused; is BOX up? A boxed set.",
                "host1:8000 refused; is host1 up? A boxed set.",
            ),
            ("https://me:pw@other.example/v1?token=abc", "https://host/v1?token=<redacted>"),
            ("ssh -p 22 -t kim@gpu7.lab.example vllm serve", "ssh -p 22 -t host3 vllm serve"),
            ("--rpc 10.0.0.7:50052,[fd00::7]:50052", "--rpc host:50052,host:50052"),
            ("-m /home/ana/m.gguf /mnt/c/Users/ana/m /root/m", "-m ~/m.gguf ~/m ~/m"),
            (r"C:\Users\Ana B\m.gguf and /scratch/kim/m", r"~\m.gguf and /scratch/user/m"),
            ("results/20300101-120000-lab-8000", "results/20300101-120000"),
            ("--peer=fd00::7 at 2001:db8:0:1::c0de.", "--peer=host at host."),
            ("-m '/Users/Ana de B/m.gguf' /home/ana -c 8/2", "-m '~/m.gguf' ~ -c 8/2"),
            (r#"{"hf_token": "abc", "n": 1}"#, r#"{"hf_token": "<redacted>", "n": 1}"#),
            (
                "HF_TOKEN=abc Bearer abcdef123 -c=4096",
                "HF_TOKEN=<redacted> Bearer <redacted> -c=4096",
            ),
        ] {
            assert_eq!(privacy.clean(given), shown);
        }
        let harmless = "http://127.0.0.1:8080 localhost:8080 [::1]:8080 ggml.c:1234 qwen3:8b ::1 std::add team/magistral:2506-q4 mistral:2407. model=other:2501 \
            driver 570.133.20 at 12:30:45 /opt/root/x https://github.com/a --host 0.0.0.0";
        assert_eq!(privacy.clean(harmless), harmless);
    }
}
