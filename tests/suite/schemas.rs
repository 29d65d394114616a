//! `UPDATE_SCHEMAS=1 cargo test schemas` rewrites the files.

#[test]
fn the_schemas_are_those_of_the_types() {
    for (name, schema) in driftline::schemas::all() {
        let path = format!("{}/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
        let current = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == current, "{path} is out of date; run with UPDATE_SCHEMAS=1");
    }
}
