//! `driftline anchor` against a made-up server. `tests/anchor` has the real ones.

mod endpoint;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;

/// A model behind MLflow's protocol, whose answer depends on a row's first value and a shift that a test may change.
struct Deployment {
    project: Project,
    url: String,
    /// `None` while it is down.
    shift: Arc<Mutex<Option<f64>>>,
    last_request: Arc<Mutex<Value>>,
}

impl Deployment {
    fn new(task: &str, label: fn(f64) -> Value, model: fn(f64) -> Value) -> Self {
        let (shift, last_request) = (Arc::new(Mutex::new(Some(0.0))), Arc::new(Mutex::new(Value::Null)));
        let (own_shift, seen) = (shift.clone(), last_request.clone());
        let url = serve(move |request| {
            let Some(shift) = *own_shift.lock().unwrap() else { return Response::new(400, "no such \u{1b}[2Jmodel") };
            let frame = serde_json::from_slice::<Value>(&request.body).unwrap()["dataframe_split"].take();
            let answers = frame["data"].as_array().unwrap().iter().map(|row| model(row[0].as_f64().unwrap() + shift));
            let answer = json!({"predictions": Value::from_iter(answers)});
            *seen.lock().unwrap() = frame;
            Response::new(200, answer.to_string())
        }) + "/invocations";
        let data = rows(80, |dice| {
            let x = dice.normal();
            json!({"id": dice.below(1000), "features": {"x": x}, "label": label(x + 0.5 * dice.normal())})
        });
        let deployment = Self { project: Project::new("", &data), url, shift, last_request };
        deployment.project.write_lines("anchor.jsonl", &data);
        deployment.configure(&format!("task: {task}"), "data: anchor.jsonl");
        deployment
    }

    fn binary() -> Self {
        Self::new("binary", |x| json!(x > 0.0), |x| json!([1.0 - sigmoid(x), sigmoid(x)]))
    }

    fn configure(&self, model: &str, anchor: &str) {
        self.project.configure(&format!("{model}, anchor: {{endpoint: {{url: '{}'}}, {anchor}}}", self.url));
    }

    fn check(&self, shift: Option<f64>) -> (i32, String) {
        *self.shift.lock().unwrap() = shift;
        self.project.attempt("anchor check")
    }

    #[track_caller]
    fn refuses(&self, command: &str, expected: &str) {
        let (code, printed) = self.project.attempt(command);
        assert!(code == 2 && printed.contains(expected), "{code}: {printed}");
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn every_task_is_silent_until_its_model_changes() {
    fn class(x: f64) -> Value {
        json!(["a", "b", "c"][(x + 1.5).clamp(0.0, 2.0) as usize])
    }
    fn items(x: f64) -> Value {
        json!([(x * 2.0) as i64, 100, 200])
    }
    let deployments = [
        (Deployment::binary(), "accuracy fell"),
        (Deployment::new("binary", |x| json!(u8::from(x > 0.0)), |x| json!(sigmoid(x))), "log loss rose"),
        (Deployment::new("binary", |_| Value::Null, |x| json!(sigmoid(x))), "the mean score rose"),
        (Deployment::new("multiclass", class, class), "accuracy fell"),
        (Deployment::new("regression", |x| json!(x), |x| json!(x)), "the mean absolute error rose"),
        (Deployment::new("ranking", items, items), "NDCG fell"),
        (Deployment::new("none", |_| Value::Null, |x| json!([x, 2.0 * x])), "80 of 80 outputs moved, by up to 4"),
    ];
    for (deployment, expected) in deployments {
        deployment.project.run("anchor record");
        deployment.project.run("anchor check");
        let (code, printed) = deployment.check(Some(2.0));
        assert!(code == 3 && printed.contains(expected), "{expected}: {printed}");
    }
}

#[test]
fn bounds_and_a_tolerance_take_the_place_of_what_was_learned() {
    let deployment = Deployment::binary();
    deployment.project.run("anchor record");
    let (code, printed) = deployment.check(Some(1e-6));
    assert!(code == 3 && printed.contains("warning:\n  80 of 80 outputs moved"), "{printed}");
    deployment.configure("task: binary", "data: anchor.jsonl, tolerance: 0.001");
    deployment.project.run("anchor check");
    for (bounds, severity) in [("min: 0.99", "critical"), ("min: 0.5, max: 0.6", "warning")] {
        deployment.configure("task: binary", &format!("data: anchor.jsonl, bounds: {{accuracy: {{{bounds}}}}}"));
        let (code, printed) = deployment.check(Some(0.0));
        assert!(code == 3 && printed.contains(&format!("{severity}:\n  accuracy is")), "{printed}");
    }
    deployment.configure("task: binary", "data: anchor.jsonl, bounds: {acuracy: {min: 0.5}}");
    deployment.refuses("anchor check", "did you mean `accuracy`?");
}

#[test]
fn an_outage_is_a_finding_and_leaves_the_recording_alone() {
    let deployment = Deployment::binary();
    let project = &deployment.project;
    project.run("anchor record");
    assert!(project.attempt("doctor").1.contains("ok    the endpoint answers as recorded"));
    let recording = project.read("m.anchor.json");
    let (code, printed) = deployment.check(None);
    assert!(code == 3 && printed.contains("critical") && printed.contains(r"no such \u{1b}[2Jmodel"), "{printed}");
    assert!(project.attempt("doctor").1.contains("FAIL  the endpoint fails"));
    assert_eq!((project.attempt("anchor record").0, project.read("m.anchor.json")), (1, recording));
}

#[test]
fn a_recording_knows_its_data_in_any_format() {
    let deployment = Deployment::binary();
    let project = &deployment.project;
    deployment.refuses("anchor check", "run `driftline anchor record`");
    project.run("anchor record");
    let data = project.read_lines("anchor.jsonl");
    let lines = data.iter().map(|row| format!("{},{}\r\n", row["features"]["x"], u8::from(row["label"] == true)));
    let csv = format!("\u{feff}x,label\r\n{}", lines.collect::<String>());
    deployment.configure("task: binary", "data: anchor.csv");
    project.write("anchor.csv", &csv);
    project.run("anchor check");

    project.write("anchor.csv", csv.replacen(",0\r", ",1\r", 1));
    deployment.refuses("anchor check", "its values or the order of its rows differ");
    project.write("anchor.csv", format!("{csv}0.5,1"));
    deployment.refuses("anchor check", "it had 80 rows and has 81");
    project.write("anchor.csv", &csv);
    deployment.configure("task: multiclass", "data: anchor.csv");
    deployment.refuses("anchor check", "task: it was \"binary\"");
    let recording = project.read("m.anchor.json");
    project.write("m.anchor.json", recording.replace("\"format\": 1", "\"format\": 2"));
    deployment.refuses("anchor check", "it has the format 2");
    project.write("m.anchor.json", &recording[..recording.len() / 2]);
    deployment.refuses("anchor check", "not a whole recording");
}

#[test]
fn only_features_are_sent_and_with_their_types() {
    let deployment = Deployment::binary();
    deployment.project.write(
        "a.csv",
        ",id,x,n,gap,zip,new,note,score,label,model\n0,a,1,2,NA,NL,True,hi,0.5,1,m\n1,b,0.5,3,4.5,12,False,,0.5,0,m\n2,c,1,2,3,NL,True,,0.5,1,other\n",
    );
    deployment.configure("task: binary, ignore: [note]", "data: a.csv");
    deployment.project.run("anchor record");
    assert_eq!(
        *deployment.last_request.lock().unwrap(),
        json!({"columns": ["x", "n", "gap", "zip", "new"], "data": [[1.0, 2, null, "NL", true], [0.5, 3, 4.5, "12", false]]})
    );
    deployment.configure("task: binary, ignore: [note]", "data: a.csv, features: [n, note]");
    deployment.project.run("anchor record");
    assert_eq!(deployment.last_request.lock().unwrap()["data"], json!([[2, "hi"], [3, null]]));
}

#[test]
fn mistakes_in_the_settings_are_named_without_their_secrets() {
    let project = Project::new("", &[json!({"x": 1})]);
    for (settings, expected) in [
        ("endpoint: {url: 'http://me:private@127.0.0.1/invocations'}", "anchor.endpoint.url: move the user"),
        ("endpoint: {url: 'http://127.0.0.1/predict?key=private'}", "or set `protocol`"),
        ("endpoint: {url: 'http://127.0.0.1/infer', headers: {A: \"private\\nB\"}}", "headers.A: give one line"),
        ("endpoint: {url: 'http://127.0.0.1/infer', batch: 0}", "anchor.endpoint.batch"),
        ("endpoint: {url: 'http://127.0.0.1/infer', ca_file: absent.pem}", "anchor.endpoint.ca_file: cannot read"),
        ("endpoint: {url: 'http://127.0.0.1/infer'}, features: [y]", "the data has no feature `y`"),
    ] {
        project.configure(&format!("anchor: {{data: reference.jsonl, {settings}}}"));
        let (code, printed) = project.attempt("anchor record");
        assert!(code == 2 && printed.contains(expected) && !printed.contains("private"), "{printed}");
    }
}
