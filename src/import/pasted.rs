//! Undoes what a terminal or a forum adds to a tool's output.

/// Without colours, the returns with which a progress bar redraws itself, and a reply's `>` marks.
pub fn plain(mut text: String) -> String {
    if text.contains(['\x1b', '\r']) {
        text = anstream::adapter::strip_str(&text).to_string().replace('\r', "\n");
    }
    let is_quoted = |line: &str| line.trim_start().starts_with('>');
    if !text.lines().any(is_quoted) {
        return text;
    }
    let bare =
        |line| if is_quoted(line) { str::trim_start_matches(line, ['>', ' ']) } else { line };
    text.lines().flat_map(|line| [bare(line), "\n"]).collect()
}

/// JSON that was copied from a web page's table has each line between bars.
pub fn without_table_bars(text: String) -> String {
    fn inside(line: &str) -> Option<&str> {
        Some(line.trim().strip_prefix('|')?.strip_suffix('|')?.trim())
    }
    if !text.lines().filter_map(inside).any(|cell| cell.starts_with(['[', '{'])) {
        return text;
    }
    let is_rule = |cell: &str| cell.chars().all(|c| matches!(c, '-' | ':'));
    let bare = |line| inside(line).map_or(line, |cell| if is_rule(cell) { "" } else { cell });
    text.lines().flat_map(|line| [bare(line), "\n"]).collect()
}
