//! A page as GitHub's Markdown.

use super::page::{Page, Table};
use crate::text::printable;

pub fn draw(page: &Page) -> String {
    let mut blocks = vec![format!("**{}**", escape(&page.verdict))];
    blocks.extend(page.subjects.iter().map(|subject| escape(subject)));
    blocks.extend(page.tables.iter().map(table));
    if !page.findings.is_empty() {
        blocks.push(
            page.findings
                .iter()
                .map(|finding| format!("- {}", escape(finding)))
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }
    blocks.join("\n\n") + "\n"
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut text = line(
        table
            .columns
            .iter()
            .map(|column| format!("{} {}", column.name, column.unit).trim_end().to_owned())
            .collect(),
    );
    text += &line(
        (0..table.columns.len())
            .map(|index| if index == 0 { ":--" } else { "--:" }.to_owned())
            .collect(),
    );
    text.extend(table.rows().map(|cells| line(cells.into_iter().map(escape).collect())));
    (text + "\n" + &escape(&table.notes.join(" "))).trim_end().to_owned()
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        match character {
            '\n' => escaped.push_str("<br>"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => {
                escaped.extend(['\\', character])
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
