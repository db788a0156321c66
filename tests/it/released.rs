//! Result folders that released versions wrote. They must open for ever, and what is made of them
//! is pinned, so that each change of a figure or a word shows as a diff.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::rig::*;

const COMMANDS: [(&str, &str); 4] = [
    ("run", "stages.json"),
    ("cache", "cache.json"),
    ("compare", "compare.json"),
    ("sweep", "sweep.jsonl"),
];

fn copy_of(command: &str) -> Case {
    let (case, fixtures) =
        (Case::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    for file in fs::read_dir(fixtures.join("format-1").join(command)).unwrap().flatten() {
        let name = format!("{command}/{}", file.file_name().display());
        case.write(&name, fs::read(file.path()).unwrap());
    }
    case
}

#[test]
fn format_1_gives_these_reports() {
    for (command, _) in COMMANDS {
        let case = copy_of(command);
        for format in ["table", "md", "csv", "json"] {
            let ran = case.plain(&format!("report {command} --format {format}"), command).exits(0);
            insta::assert_snapshot!(format!("{command}-{format}"), ran.stdout);
        }
    }
}

/// Keys may be added and sentences reworded, but no value goes missing or changes.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => {
            let is_figure = |key: &str| !["findings", "headline", "sides"].contains(&key);
            for (key, value) in fields.iter().filter(|(key, _)| is_figure(key)) {
                assert_keeps(&now[key], value, &format!("{path}.{key}"));
            }
        }
        Value::Array(rows) => {
            let identity = |row: &Value| ["metric", "pattern", "case"].map(|key| row[key].clone());
            let mut rest = now.as_array().unwrap().iter();
            for (index, row) in rows.iter().enumerate() {
                let twin = rest.find(|twin| identity(twin) == identity(row));
                assert_keeps(twin.unwrap_or(&Value::Null), row, &format!("{path}[{index}]"));
            }
        }
        value => assert_eq!(now, value, "{path}"),
    }
}

#[test]
fn format_1_keeps_every_figure_of_its_own_file() {
    for (command, own_file) in COMMANDS {
        let case = copy_of(command);
        let read = || -> Value {
            let text = fs::read_to_string(case.path(command).join(own_file)).unwrap();
            serde_json::Deserializer::from_str(&text).into_iter::<Value>().flatten().collect()
        };
        let then = read();
        fs::remove_file(case.path(command).join(own_file)).unwrap();
        case.plain(&format!("report {command}"), command).exits(0);
        assert_keeps(&read(), &then, own_file);
    }
}

#[test]
fn a_folder_and_its_own_stages_file_give_the_same_figures() {
    let case = copy_of("run");
    case.plain("report run", "run").exits(0);
    fs::copy(case.path("run/stages.json"), case.path("other.json")).unwrap();
    let [of_folder, of_file] = ["run", "run/stages.json"].map(|path| {
        let ran =
            case.plain(&format!("report {path} other.json --label a --label b --format csv"), "");
        ran.exits(0).stdout
    });
    assert!(of_folder.contains("draft_accept_rate"));
    assert_eq!(of_folder, of_file);
}
