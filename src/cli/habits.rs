//! Command lines as people type them who are used to other tools.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::plan::is_targets;

/// Flags of llama-bench, llama-benchy and llama-server, and what takes their place here.
const FOREIGN_FLAGS: [(&[&str], &str); 11] = [
    (&["-d", "--depth", "--n-depth"], "depths are --targets, as in --targets 0,8k,32k"),
    (
        &["-p", "--pp", "--n-prompt"],
        "prefill is timed on 512 new tokens at each of --targets; to time a whole prompt, use \
         --targets 2048 --cold",
    ),
    (&["-n", "--tg", "--n-gen"], "the reply's length is --output-tokens"),
    (
        &["--base-url", "--url", "--host", "--port"],
        "the server's address needs no flag, as in `ctxdive run localhost:8080`",
    ),
    (&["-r", "--runs", "--repetitions"], "the requests at each depth are --samples"),
    (&["-m", "--served-model-name"], "--model chooses one of the server's models"),
    (&["--api-key"], "put the key in CTXDIVE_API_KEY, or name its variable with --api-key-env"),
    (&["-o", "--output"], "--format chooses table, md, json or csv"),
    (&["--save-result"], "every result is saved, and --out chooses the folder"),
    (&["--no-cache"], "--cold computes every prompt from nothing"),
    (
        &["-c", "-ngl", "-fa", "-b", "-ub", "-t", "-ctk", "-ctv"],
        "that is a setting of the server: start the server with it, or try several values with \
         `ctxdive sweep`",
    ),
];

/// Makes `--targets 0 8k 32k` one list. The flag cannot simply take several words, or it would
/// take the server in `--targets 8k localhost:8080`.
pub fn with_targets_joined(typed: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words: Vec<OsString> = Vec::new();
    for word in typed {
        let may_be_a_port = |text: &str| {
            let server_is_to_come = words[2].to_string_lossy().starts_with('-');
            server_is_to_come && text.parse::<u16>().is_ok_and(|port| !port.is_multiple_of(512))
        };
        let continues = matches!(&words[..], [_, _, .., flag, _] if flag == "--targets")
            && word.to_str().is_some_and(|text| is_targets(text) && !may_be_a_port(text));
        match words.last_mut().filter(|_| continues) {
            Some(list) => list.extend([" ".into(), word]),
            None => words.push(word),
        }
    }
    words
}

/// Where the flag that clap does not know is another tool's, says what ours is.
pub fn with_our_flag(mut error: clap::Error, typed: &[OsString]) -> clap::Error {
    let unknown = match (error.kind(), error.get(ContextKind::InvalidArg)) {
        (ErrorKind::UnknownArgument, Some(ContextValue::String(unknown))) => unknown,
        _ => return error,
    };
    // clap names only the `-n` of `-ngl`.
    let mut flags = typed.iter().filter_map(|word| word.to_str()?.split('=').next());
    let Some(flag) = flags.find(|flag| flag.starts_with(unknown)) else { return error };
    if let Some((_, ours)) = FOREIGN_FLAGS.iter().find(|(theirs, _)| theirs.contains(&flag)) {
        error.insert(ContextKind::InvalidArg, ContextValue::String(flag.into()));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![(*ours).into()]));
        error.remove(ContextKind::SuggestedArg);
        error.remove(ContextKind::Usage);
    }
    error
}
