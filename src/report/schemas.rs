//! Keeps `schemas/` equal to the types that write the files.

use std::fs;
use std::path::Path;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use crate::judge::compare::Comparison;
use crate::judge::{cache, ladder, stress};
use crate::measure::curve::CurveRow;

use crate::judge::sweep::SweepRow;
use crate::record::{Entry, Run};

const REGENERATE: &str = "UPDATE_SCHEMAS=1 cargo test --bin ctxdive schemas";

fn schema<T: JsonSchema>(title: &str) -> String {
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.insert("title".into(), title.into());
    serde_json::to_string_pretty(&schema).unwrap() + "\n"
}

#[test]
fn schemas_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas");
    for (name, wanted) in [
        ("run", schema::<Run>("run.json")),
        ("journal", schema::<Entry>("A line of journal.jsonl")),
        ("stages", schema::<Vec<ladder::Row>>("stages.json")),
        ("cache", schema::<Vec<cache::PatternRow>>("cache.json")),
        ("stress", schema::<Vec<stress::Row>>("stress.json")),
        ("compare", schema::<Comparison>("compare.json")),
        ("sweep", schema::<SweepRow>("A line of sweep.jsonl")),
        ("report", schema::<Vec<CurveRow>>("Ladders and imports in ctxdive report --format json")),
    ] {
        let path = folder.join(format!("{name}.schema.json"));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(&path, &wanted).unwrap();
        }
        let committed = fs::read_to_string(&path).unwrap_or_default().replace("\r\n", "\n");
        assert!(committed == wanted, "{} is out of date; run: {REGENERATE}", path.display());
    }
}
