//! Splits one line of a table: Markdown, CSV, or the tabs of a table copied from a web page.

#[derive(Clone, Copy)]
pub struct Layout {
    pub separator: u8,
    /// Its lines start and end with a bar.
    pub is_fenced: bool,
}

impl Layout {
    /// Each that a header may be in.
    pub fn all_of(header: &str) -> impl Iterator<Item = Self> {
        let used = b"|\t,;".iter().filter(|separator| header.as_bytes().contains(separator));
        used.map(|&separator| Self {
            separator,
            is_fenced: separator == b'|' && header.trim_start().starts_with('|'),
        })
    }

    pub fn split(self, line: &str) -> Vec<String> {
        // People set the figure that they are proud of in bold.
        let plain = |cell: &str| cell.trim().trim_matches(['*', '`']).replace("**", "");
        if self.separator == b'|' {
            let line = line.trim();
            let line = line.strip_prefix('|').unwrap_or(line);
            return line.strip_suffix('|').unwrap_or(line).split('|').map(plain).collect();
        }
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .delimiter(self.separator)
            .from_reader(line.as_bytes());
        let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
        record.iter().map(plain).collect()
    }
}

/// The line under a Markdown table's header.
pub fn is_rule(line: &str) -> bool {
    line.contains('|') && line.contains('-') && line.chars().all(|c| "|-: \t".contains(c))
}
