//! A page as GitHub's Markdown, for one screen of an issue. What does not fit is folded.

use std::sync::LazyLock;

use regex::Regex;

use super::details::Details;
use super::page::{Page, Table, shortened};
use super::paste::pasteable;
use super::privacy::Privacy;
use crate::judge::findings::Written;

const SCREEN_ROWS: usize = 24;
const SCREEN_FINDINGS: usize = 6;
/// GitHub refuses a comment of more characters than 65,536.
const MOST_BYTES: usize = 60_000;

pub fn draw(page: &Page, details: &[Details], privacy: &Privacy) -> String {
    let mut most = 256;
    loop {
        let text = Markdown { privacy, most }.page(page, details);
        if text.len() <= MOST_BYTES || most == 1 {
            return text;
        }
        most /= 2;
    }
}

struct Markdown<'a> {
    privacy: &'a Privacy,
    /// Of the items of any one list, such as a table's rows.
    most: usize,
}

impl Markdown<'_> {
    fn page(&self, page: &Page, details: &[Details]) -> String {
        let mut blocks = vec![format!("**{}**", self.text(page.verdict.trim()))];
        let subjects = self.capped(page.subjects.iter().map(|subject| self.text(subject)), "lines");
        blocks.push(subjects.join("<br>"));

        let mut rows = 0;
        let on_screen = page.tables.iter().take_while(|table| {
            rows += table.rows().count() + 2;
            rows <= SCREEN_ROWS + 2 && !table.is_folded
        });
        let (shown, folded) = page.tables.split_at(on_screen.count());
        blocks.extend(shown.iter().map(|table| self.table(table)));
        let rows: usize = folded.iter().map(|table| table.rows().count()).sum();
        let tables = self.capped(folded.iter().map(|table| self.table(table)), "tables");
        let more = if shown.is_empty() { "" } else { " more" };
        blocks.push(fold(&format!("{rows}{more} rows"), &tables.join("\n\n")));

        let (shown, folded) = page.findings.split_at(page.findings.len().min(SCREEN_FINDINGS));
        let bullet = |said: &Written| format!("- {}", self.text(&said.message));
        blocks.push(shown.iter().map(bullet).collect::<Vec<_>>().join("\n"));
        let findings = self.capped(folded.iter().map(bullet), "findings");
        blocks.push(fold(&format!("More findings ({})", folded.len()), &findings.join("\n")));

        let details = self.capped(details.iter().map(|details| self.details(details)), "setups");
        blocks.push(fold("Setup", details.join("\n\n").trim()));
        joined(blocks) + "\n"
    }

    fn table(&self, table: &Table) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let names = table
            .columns
            .iter()
            .map(|it| format!("{} {}", self.text(&it.name), it.unit).trim().to_owned());
        let rules = table.flush_left().into_iter().map(|left| if left { ":--" } else { "--:" });
        let mut lines = vec![line(names.collect()), line(rules.map(String::from).collect())];
        let (rows, left_out) = table.rows_within(self.most);
        lines.extend(rows.iter().map(|cells| line(cells.iter().map(|it| self.text(it)).collect())));
        lines.extend(left_out.map(|note| format!("\n{note}")));
        let grid = if table.columns.is_empty() { String::new() } else { lines.join("\n") };
        let mut blocks = vec![self.title(&table.title), grid, self.text(&table.notes.join(" "))];
        blocks.extend(table.commands.iter().map(|command| self.command(command)));
        joined(blocks)
    }

    fn details(&self, details: &Details) -> String {
        let facts =
            details.facts.iter().map(|(name, fact)| format!("- {name}: {}", self.text(fact)));
        let mut blocks = vec![self.title(&details.title), facts.collect::<Vec<_>>().join("\n")];
        blocks.extend(details.commands.iter().map(|command| self.command(command)));
        joined(blocks)
    }

    fn title(&self, title: &str) -> String {
        if title.is_empty() { String::new() } else { format!("**{}**", self.text(title.trim())) }
    }

    fn command(&self, (caption, line): &(String, String)) -> String {
        let line = pasteable(line, self.privacy);
        let longest = line.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        format!("{}:\n{fence}sh\n{line}\n{fence}", self.text(caption.trim_end_matches(':')))
    }

    fn capped(&self, items: impl ExactSizeIterator<Item = String>, what: &str) -> Vec<String> {
        let left_out = items.len().checked_sub(self.most).filter(|&count| count > 0);
        let note = left_out.map(|count| format!("\n{} more {what} are left out.", count));
        items.take(self.most).chain(note).collect()
    }

    fn text(&self, text: &str) -> String {
        escape(&shortened(self.privacy.clean(text)))
    }
}

fn joined(mut blocks: Vec<String>) -> String {
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn fold(summary: &str, body: &str) -> String {
    match body {
        "" => String::new(),
        _ => format!("<details><summary>{summary}</summary>\n\n{body}\n\n</details>"),
    }
}

fn escape(text: &str) -> String {
    /// What starts a style, a link, a tag, a cell, an emoji, or a block at the start of a line.
    static SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?<code>`[^`|\n]+`)|[\\`*\[\]<>|~&$\n]|\b_+|_+\b|://|(?i:www\.|gh-\d)|[@#]\w|:[a-z+]\w*:|^#|^(?:[-+]|\d+[.)])\s|^--+$";
        Regex::new(pattern).expect("a valid pattern")
    });
    let escaped = SYNTAX.replace_all(text.trim(), |found: &regex::Captures| {
        // Nothing is markup inside a code span.
        if let Some(code) = found.name("code") {
            return code.as_str().to_owned();
        }
        let found = &found[0];
        let at = found.find(|c: char| c.is_ascii_punctuation()).unwrap_or(0);
        let (before, mark, after) =
            (&found[..at], &found[at..=at], found[at + 1..].replace('_', r"\_"));
        match mark {
            "\n" => "<br>".to_owned(),
            // GitHub finds mentions, issues and emoji after it has taken backslashes out.
            "@" | "#" | ":" | "-"
                if after.starts_with(|c: char| c != '/' && c != '-' && !c.is_whitespace()) =>
            {
                format!("{before}{mark}&#8203;{after}")
            }
            _ => format!("{before}\\{mark}{after}"),
        }
    });
    escaped.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_starts_no_markup_link_or_mention() {
        for (given, shown) in [
            ("a|b <img> ![x](y) `c|d`", r"a\|b \<img\> !\[x\](y) \`c\|d\`"),
            ("`--flag` n_batch __bold__", r"`--flag` n_batch \_\_bold\_\_"),
            ("@kim #12 GH-3 :smile:", "@&#8203;kim #&#8203;12 GH-&#8203;3 :&#8203;smile:"),
            ("http://x www.y", r"http\://x www\.y"),
            ("# one\n- two", r"\# one<br>- two"),
            ("1. one", r"1\. one"),
            ("-7.5% - 32,768.", "-7.5% - 32,768."),
        ] {
            assert_eq!(escape(given), shown);
        }
    }
}
