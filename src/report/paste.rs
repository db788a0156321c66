//! Shell lines that still run once what is private has been taken out.

use super::page::MOST_CHARS;
use super::privacy::Privacy;

/// Stands for a home folder. No cleaned text has a control character of its own.
const HOME: char = '\u{1}';

/// `line` must be quoted for a POSIX shell.
pub fn pasteable(line: &str, privacy: &Privacy) -> String {
    let line = with_home(&privacy.clean_with_home(line, &HOME.to_string()));
    // A part of a command could do something else than the whole.
    if line.len() > MOST_CHARS {
        "# Too long to show. The result folder has it.".into()
    } else {
        line
    }
}

/// A shell expands `~` only at the start of a word, and never inside quotes.
fn with_home(line: &str) -> String {
    let (mut written, mut quote, mut is_escaped) = (String::new(), None, false);
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        let starts_a_path =
            chars.peek() == Some(&'/') && (written.is_empty() || written.ends_with(' '));
        match (c, quote) {
            (HOME, None) if starts_a_path => written.push('~'),
            (HOME, None) => written.push_str(r#""$HOME""#),
            (HOME, Some('"')) => written.push_str("${HOME}"),
            (HOME, _) => written.push_str(r#"'"$HOME"'"#),
            _ => written.push(c),
        }
        match (c, quote) {
            _ if is_escaped => {}
            ('\'' | '"', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
        is_escaped = c == '\\' && !is_escaped && quote != Some('\'');
    }
    written
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::text::shell_line;

    #[test]
    fn a_shell_puts_the_readers_home_wherever_the_writers_stood() {
        let words = [
            "/home/kim/bin/server",
            "/home/kim/my models/m.gguf",
            "--model=/home/kim/m.gguf",
            "server -m /home/kim/m.gguf --port {port}",
            r#"it's {"draft": "/home/kim/d"}"#,
            "ssh's own ~/m.gguf",
        ];
        let line = pasteable(&shell_line([], &words.map(String::from)), &Privacy::default());
        assert!(line.starts_with("~/bin/server ") && !line.contains("kim"), "{line}");
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!(r"printf '%s\n' {line}")]).env("HOME", "/a reader");
        let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
        let wanted = words.map(|word| word.replace("/home/kim", "/a reader"));
        assert_eq!(printed.lines().collect::<Vec<_>>(), wanted);
    }

    #[test]
    fn a_command_is_never_cut() {
        let line = format!("rm -r {}", "x ".repeat(MOST_CHARS));
        assert!(pasteable(&line, &Privacy::default()).starts_with("# Too long"));
    }
}
