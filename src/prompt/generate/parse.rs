//! Turns grammar files into a `Grammar` in which every reference resolves.

use std::collections::{BTreeSet, HashMap};

use super::grammar::{Grammar, Piece, Sequence};

type Result<T> = std::result::Result<T, String>;

/// Parses files that share one set of rule names.
pub fn grammar(files: &[&str]) -> Result<Grammar> {
    let mut parser = Parser::default();
    for file in files {
        parser.file(file)?;
    }
    parser.finish()
}

#[derive(Default)]
struct Parser {
    rules: Vec<Vec<Sequence>>,
    names: HashMap<String, usize>,
    fields: HashMap<String, usize>,
    kept: HashMap<String, usize>,
}

impl Parser {
    fn file(&mut self, file: &str) -> Result<()> {
        let mut current = None;
        let mut lines = file.lines().peekable();
        let mut joined = String::new();
        while let Some(line) = lines.next() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            joined.clear();
            joined.push_str(line);
            while let Some(more) = lines.next_if(|next| next.starts_with('+')) {
                joined.push('\n');
                joined.push_str(more.get(2..).unwrap_or(""));
            }
            self.line(&joined, &mut current).map_err(|error| format!("{error} in `{line}`"))?;
        }
        Ok(())
    }

    fn line(&mut self, mut line: &str, current: &mut Option<usize>) -> Result<()> {
        if let Some(header) = line.strip_prefix("= ") {
            let name;
            (name, line) = header.split_once(": ").unwrap_or((header, ""));
            let rule = self.rule(name);
            if !self.rules[rule].is_empty() {
                return Err("a second definition".into());
            }
            *current = Some(rule);
        }
        let rule = current.ok_or("text before the first rule")?;
        if !line.is_empty() {
            for mut alternative in line.split(" | ") {
                let sequence = self.sequence(&mut alternative, b"<\\")?;
                self.rules[rule].push(sequence);
            }
        }
        Ok(())
    }

    /// Consumes `rest` up to its end, or to the `|` or `>` that ends an inline alternative.
    fn sequence(&mut self, rest: &mut &str, special: &[u8]) -> Result<Sequence> {
        let mut pieces = Vec::new();
        let mut text = String::new();
        loop {
            let end = rest.bytes().position(|byte| special.contains(&byte)).unwrap_or(rest.len());
            text.push_str(&rest[..end]);
            *rest = &rest[end..];
            if let Some(escaped) = rest.strip_prefix('\\') {
                let mut chars = escaped.chars();
                text.push(match chars.next().ok_or("a backslash with nothing after it")? {
                    'n' => '\n',
                    't' => '\t',
                    other => other,
                });
                *rest = chars.as_str();
                continue;
            }
            if !text.is_empty() {
                pieces.push(Piece::Text(std::mem::take(&mut text)));
            }
            let Some(inside) = rest.strip_prefix('<') else { return Ok(pieces) };
            *rest = inside;
            pieces.push(self.bracket(rest)?);
        }
    }

    /// Consumes what follows a `<`, up to and including its `>`.
    fn bracket(&mut self, rest: &mut &str) -> Result<Piece> {
        let end = rest.bytes().position(|byte| b"<|>\\".contains(&byte)).ok_or("an unclosed <")?;
        if let Some(after) = rest[end..].strip_prefix('>') {
            let reference = &rest[..end];
            *rest = after;
            return self.reference(reference);
        }
        let mut alternatives = Vec::new();
        loop {
            alternatives.push(self.sequence(rest, b"<|>\\")?);
            let (mark, after) = rest.split_at_checked(1).ok_or("an unclosed <")?;
            *rest = after;
            if mark == ">" {
                return Ok(Piece::Choice(alternatives));
            }
        }
    }

    fn reference(&mut self, text: &str) -> Result<Piece> {
        let number = |digits: &str| digits.parse::<u32>().map_err(|_| format!("a bad <{text}>"));
        Ok(if let Some(inner) = text.strip_prefix('^') {
            Piece::Capital(Box::new(self.reference(inner)?))
        } else if let Some(inner) = text.strip_prefix("a ") {
            Piece::Article(Box::new(self.reference(inner)?))
        } else if let Some(inner) = text.strip_prefix('$') {
            Piece::Kept(intern(&mut self.kept, inner), Box::new(self.reference(inner)?))
        } else if let Some(field) = text.strip_prefix('.') {
            Piece::Field(intern(&mut self.fields, field))
        } else if let Some(digits) = text.strip_prefix("hex ") {
            Piece::Hex(number(digits)? as usize)
        } else if let Some((first, last)) = text.split_once("..") {
            let low = number(first)?;
            let span = number(last)?.checked_sub(low).ok_or("a range that runs backwards")?;
            Piece::Number { low, count: span.saturating_add(1), width: first.len() }
        } else {
            match text {
                "date" => Piece::Date,
                "time" => Piece::Time,
                name => Piece::Rule(self.rule(name)),
            }
        })
    }

    /// A rule gets its index when first named, so it may be used before it is defined.
    fn rule(&mut self, name: &str) -> usize {
        let rule = intern(&mut self.names, name);
        self.rules.resize_with(self.names.len(), Vec::new);
        rule
    }

    fn finish(self) -> Result<Grammar> {
        if let Some((name, _)) = self.names.iter().find(|&(_, &rule)| self.rules[rule].is_empty()) {
            return Err(format!("<{name}> is not defined"));
        }
        // Sorted, because a hash map's order would change the text from run to run.
        let topic_names: BTreeSet<&str> =
            self.names.keys().filter_map(|name| Some(name.split_once('.')?.0)).collect();
        if topic_names.is_empty() && !self.fields.is_empty() {
            return Err("a field is used but there are no topics".into());
        }
        let mut topics = Vec::new();
        for topic in topic_names {
            let mut rules = vec![0; self.fields.len()];
            for (field, &index) in &self.fields {
                let name = format!("{topic}.{field}");
                rules[index] = *self.names.get(&name).ok_or(format!("<{name}> is not defined"))?;
            }
            topics.push(rules);
        }
        Ok(Grammar { rules: self.rules, names: self.names, topics, kept_slots: self.kept.len() })
    }
}

fn intern(indexes: &mut HashMap<String, usize>, name: &str) -> usize {
    indexes.get(name).copied().unwrap_or_else(|| {
        indexes.insert(name.to_owned(), indexes.len());
        indexes.len() - 1
    })
}

#[cfg(test)]
mod tests {
    use super::grammar;

    #[test]
    fn mistakes_are_named() {
        for (source, expected) in [
            ("= a: <b>", "<b> is not defined"),
            ("= a: <.x>\n= one.x: 1\n= two.y: 2", "<two.x> is not defined"),
            ("= a: <.x>", "no topics"),
            ("= a: x\n= a: y", "a second definition"),
            ("= a: <x|y", "an unclosed <"),
            ("= a: <9..1>", "runs backwards"),
            ("= a: <hex many>", "a bad <hex many>"),
            ("stray", "before the first rule"),
        ] {
            let error = grammar(&[source]).unwrap_err();
            assert!(error.contains(expected), "{source}: {error}");
        }
    }
}
