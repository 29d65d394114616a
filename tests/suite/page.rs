//! The status page's API, its password and its switch, and the report. `tests/browser` looks at them in a browser.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use driftline::alerts::{Kind, WindowSpan};
use driftline::codec;
use driftline::config::Config;
use driftline::engine::{Replay, VersionView, View};
use driftline::results::{Block, Figure, Status};
use driftline::time::{HOUR, Millis};
use driftline::web::{self, Board, ModelStatus, Site};
use serde_json::{Value, json};

use crate::advice::reported;
use crate::support::{Dice, PANE, Project, START, decode, rows, stream};

const PAGE_PATHS: [&str; 5] = ["/", "/page.js", "/page.css", "/api/models", "/api/model?name=m"];

fn order(dice: &mut Dice, shift: f64) -> Value {
    let (size, count) = (dice.normal(), dice.below(4));
    let score = 1.0 / (1.0 + (-2.0 * size).exp());
    json!({"<script>": 50.0 + 10.0 * (dice.normal() + shift), "size": size, "count": count, "shop": dice.pick(&["a", "b"]),
        "score": score, "prediction": u8::from(score > 0.5), "label": u8::from(dice.chance(score))})
}

fn project() -> Project {
    Project::new("task: binary", &rows(4000, |dice| order(dice, 0.0)))
}

/// Events in which `<script>` is shifted during the `faulty` panes.
fn orders(panes: i64, per_pane: i64, faulty: std::ops::Range<i64>) -> Vec<Value> {
    stream(0..panes, per_pane, |dice, pane| order(dice, if faulty.contains(&pane) { 3.0 } else { 0.0 }))
}

/// The view after the last check, stored and read back after each as the service may do.
fn view_after(project: &Project, mut view: Option<View>, events: &[Value]) -> View {
    let mut replay = Replay::new(project.plan(), None);
    replay.draw_pictures();
    decode(&replay.schema().clone(), events.iter().map(Value::to_string), |batch| replay.add(batch).unwrap());
    for check in replay.checks(true) {
        view = Some(codec::decode(&codec::encode(&check.view.after(view.as_ref(), check.judged.is_some()))).unwrap());
    }
    view.unwrap()
}

fn config(http: &str) -> Result<Config, String> {
    let text = format!("http: {{{http}}}\nmodels: [{{name: m, task: none, reference: r.csv}}]");
    Config::parse(&text, Path::new("driftline.yaml"), |_| Some("007".to_owned())).map_err(|error| error.to_string())
}

struct Server(SocketAddr);

impl Server {
    fn start(http: &str, view: Option<View>, now: Millis) -> Self {
        let board = Arc::new(Board::default());
        let view = view.map(Arc::new);
        board.set_view("m".to_owned(), view.clone());
        let status = ModelStatus { counts: Default::default(), view, time: None, checked: Instant::now() };
        board.set_models([("m".to_owned(), status)].into());
        Self(web::serve(([127, 0, 0, 1], 0).into(), Site::new(&config(http).unwrap(), board, move || now)).unwrap())
    }

    /// The status, the head and the body.
    fn ask(&self, method_and_path: &str, header: &str) -> (u16, String, String) {
        let (mut stream, mut response) = (TcpStream::connect(self.0).unwrap(), String::new());
        stream.write_all(format!("{method_and_path} HTTP/1.0\r\n{header}\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), head.to_owned(), body.to_owned())
    }

    fn status(&self, path: &str, header: &str) -> u16 {
        self.ask(&format!("GET {path}"), header).0
    }

    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.ask(&format!("GET {path}"), "").2).unwrap()
    }
}

fn model_at(view: &View, age: Millis) -> Value {
    Server::start("", Some(view.clone()), view.checked_at.0 + age).json("/api/model?name=m")
}

fn basic(credentials: &str) -> String {
    format!("Authorization: Basic {}\r\n", base64::engine::general_purpose::STANDARD.encode(credentials))
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[test]
fn too_few_events_a_stale_check_and_no_check_are_never_ok() {
    let project = project();
    let [quiet, thin, drifted] = [orders(4, 300, 0..0), orders(2, 3, 0..0), orders(4, 300, 2..4)]
        .map(|events| view_after(&project, None, &events));
    let verdict = |view: &View, age: Millis| {
        let model = model_at(view, age);
        format!("{} {} {}", model["verdict"], model["stale"], model["quality"]["state"]).replace('"', "")
    };
    assert_eq!(verdict(&quiet, 3 * PANE), "ok false steady");
    assert_eq!(verdict(&quiet, 4 * PANE), "stale true unknown");
    assert_eq!(verdict(&thin, 0), "insufficient false unknown");
    assert_eq!(verdict(&drifted, 0), "warning false steady");
    assert_eq!(verdict(&drifted, HOUR), "warning true unknown");
    let of_thin = &model_at(&thin, 0)["versions"][0];
    assert_eq!((&of_thin["columns"], &of_thin["figures"]), (&json!([]), &json!([])));

    let overview = Server::start("", None, START).json("/api/models");
    assert_eq!((&overview["models"][0]["verdict"], &overview["blind"]), (&json!("waiting"), &json!("starting")));
}

#[test]
fn an_anchor_that_reports_before_any_check_is_shown_and_is_no_check() {
    let figure = Figure { value: Some(0.5), lower: Some(0.8), ..Figure::new("anchor_accuracy", None, Status::Alert) };
    let block = Block { segment: None, window: WindowSpan::new(START..START, 100), figures: vec![figure] };
    let mut view = View::default();
    (view.followed_up, view.incidents) =
        (vec![VersionView::new(None, &[block], Vec::new())], vec![reported(Kind::Anchor)]);
    let server = Server::start("", Some(view.clone()), START);
    let (model, metrics) = (server.json("/api/model?name=m"), server.ask("GET /metrics", "").2);
    assert_eq!(
        (&model["verdict"], &model["checked_at"], &model["stale"]),
        (&json!("critical"), &json!(null), &json!(false))
    );
    assert_eq!(model["followed_up"][0]["figures"][0]["metric"], "anchor_accuracy");
    let labels = r#"{column="",metric="anchor_accuracy",model="m",version="",window=""}"#;
    for series in
        [&format!("check_value{labels} 0.5"), &format!("check_threshold{labels} 0.8"), r#"alert{kind="anchor""#]
    {
        assert!(metrics.contains(series), "{series} in {metrics}");
    }
    assert!(!metrics.contains("last_check_timestamp"), "{metrics}");
    view.incidents.clear();
    assert_eq!(Server::start("", Some(view), START).json("/api/model?name=m")["verdict"], "waiting");
}

#[test]
fn the_metrics_have_the_differences_between_versions_and_the_winner() {
    let events = stream(0..70, 60, |dice, _| {
        let (mut event, version) = (order(dice, 0.0), dice.below(2));
        event["version"] = json!(version);
        event["label"] =
            if dice.chance(0.5) && version == 1 { event["prediction"].clone() } else { json!(dice.below(2)) };
        event
    });
    let metrics = Server::start("", Some(view_after(&project(), None, &events)), START).ask("GET /metrics", "").2;
    assert!(metrics.contains(r#"driftline_version_winner{model="m",version="1"} 1"#), "{metrics}");
    let differences = metrics.lines().filter(|line| line.starts_with("driftline_version_difference"));
    assert_eq!(differences.filter(|line| line.contains(r#"metric="accuracy""#)).count(), 3);
}

#[test]
fn a_portrait_has_the_shares_of_the_events_themselves() {
    let events = orders(1, 4000, 0..0);
    let model = model_at(&view_after(&project(), None, &events), 0);
    for (name, tolerance) in [("<script>", 0.005), ("count", 1e-6)] {
        let columns = model["versions"][0]["columns"].as_array().unwrap();
        let portrait = &columns.iter().find(|column| column["column"] == name).unwrap()["portrait"];
        let (edges, shares) = (numbers(&portrait["axis"]["edges"]), numbers(&portrait["current"]["shares"]));
        let mut exact = vec![0.0; edges.len() + 1];
        for value in events.iter().map(|event| event[name].as_f64().unwrap()) {
            exact[edges.partition_point(|&edge| edge <= value)] += 1.0 / events.len() as f64;
        }
        assert_eq!(shares.len(), exact.len());
        assert!(shares.iter().zip(&exact).all(|(a, b)| (a - b).abs() < tolerance), "{name}: {shares:?} {exact:?}");
    }
}

#[test]
fn the_projection_shows_a_relationship_that_broke() {
    let pair = |dice: &mut Dice, r: f64| {
        let x = dice.normal();
        json!({"x": x, "y": r * x + (1.0 - r * r).sqrt() * dice.normal()})
    };
    let project = Project::new("", &rows(5000, |dice| pair(dice, 0.8)));
    let model = model_at(&view_after(&project, None, &stream(0..1, 5000, |dice, _| pair(dice, 0.0))), 0);
    let projection = &model["versions"][0]["projections"][0];
    // Two columns with the correlation r have the variances 1 + r and 1 - r along their components.
    for (side, expected) in [("reference", [1.8, 0.2]), ("current", [1.0, 1.0])] {
        let variance = |axis: usize| projection[side]["covariance"][axis][axis].as_f64().unwrap();
        assert!((0..2).all(|axis| (variance(axis) - expected[axis]).abs() < 0.08), "{projection}");
    }
}

#[test]
fn the_history_keeps_a_resolved_incident_and_stops_growing() {
    let project = project();
    let view = view_after(&project, None, &orders(180, 60, 10..14));
    let history = &model_at(&view, 0)["history"];
    let [incident] = history["incidents"].as_array().unwrap().as_slice() else { panic!("{}", history["incidents"]) };
    assert_eq!((&incident["resolution"], &incident["portrait"]["column"]), (&json!("recovered"), &json!("<script>")));
    assert_eq!(history["recent"]["verdicts"], json!(vec!["ok"; 72]));
    assert_eq!((&history["long"]["step_ms"], &history["long"]["verdicts"][5]), (&json!(2 * PANE), &json!("warning")));

    let size = |view: &View| codec::encode(&view.history).len();
    let later = view_after(&project, Some(view.clone()), &stream(180..720, 25, |dice, _| order(dice, 0.0)));
    assert!(size(&later) < size(&view) * 11 / 10 && size(&later) < 30_000, "{} then {}", size(&view), size(&later));
}

#[test]
fn a_stored_view_has_the_same_figures_in_less_space() {
    let mut replay = Replay::new(project().plan(), None);
    decode(&replay.schema().clone(), orders(2, 300, 1..2).iter().map(Value::to_string), |batch| {
        replay.add(batch).unwrap()
    });
    let version = replay.checks(true).last().unwrap().view.versions.pop().unwrap();
    let stored = codec::encode(&version);
    assert_eq!(codec::decode::<VersionView>(&stored).unwrap().blocks, version.blocks);
    assert!(3 * stored.len() < codec::encode(&version.blocks).len(), "{}", stored.len());
}

#[test]
fn a_view_that_was_stored_without_a_history_is_shown_and_continued() {
    let figure =
        json!({"metric": "mean_shift", "column": "x", "value": 0.1, "lower": -0.5, "upper": 0.5, "status": "ok"});
    let window = json!({"start": "2026-01-04T23:55:00Z", "end": "2026-01-05T00:00:00Z", "events": 300});
    let version = json!({"version": null, "blocks": [{"segment": null, "window": window, "figures": [figure]}], "ratios": [["x", 0.2]]});
    let stored = json!({"checked_at": "2026-01-05T00:00:00Z", "versions": [version], "graded": [], "incidents": []});
    let view: View = codec::decode(&codec::encode(&stored)).unwrap();
    let model = model_at(&view, 0);
    assert_eq!((&model["verdict"], &model["versions"][0]["columns"][0]["ratio"]), (&json!("ok"), &json!(0.2)));
    let continued = view_after(&project(), Some(view), &orders(2, 300, 0..0));
    assert_eq!(model_at(&continued, 0)["history"]["recent"]["verdicts"], json!(["ok", "ok"]));
}

#[test]
fn the_page_is_read_only_and_under_a_strict_policy() {
    let server = Server::start("", None, START);
    for path in PAGE_PATHS {
        let (status, head, _) = server.ask(&format!("GET {path}"), "");
        assert!(status == 200 && head.contains("default-src 'none'") && !head.contains("unsafe"), "{path}: {head}");
        assert_eq!(server.ask(&format!("POST {path}"), "").0, 405);
    }
    assert_eq!(["/api/model?name=%3Cb%3E", "/api/model"].map(|path| server.status(path, "")), [404, 400]);
}

#[test]
fn the_switch_takes_away_the_page_and_the_api_only() {
    let server = Server::start("page: false", None, START);
    assert_eq!(PAGE_PATHS.map(|path| server.status(path, "")), [404; 5]);
    assert_eq!(["/metrics", "/healthz"].map(|path| server.status(path, "")), [200; 2]);
}

#[test]
fn the_password_guards_the_page_and_the_api_only() {
    let server = Server::start("password: 'a:b c'", None, START);
    let wrong = ["me:", "me:a:b", "me:a:b ca:b c", "me:A:b c", "a:b c", "no colon"].map(basic);
    let malformed = ["", "Authorization: Basic !\r\n", "Authorization: Bearer bWU6YTpiIGM=\r\n"].map(str::to_owned);
    for header in wrong.iter().chain(&malformed) {
        assert_eq!(PAGE_PATHS.map(|path| server.status(path, header)), [401; 5], "{header}");
    }
    for header in ["me:a:b c", ":a:b c"].map(basic) {
        assert_eq!(PAGE_PATHS.map(|path| server.status(path, &header)), [200; 5], "{header}");
    }
    assert!(server.ask("GET /", "").1.contains("www-authenticate: Basic"));
    assert_eq!(["/metrics", "/healthz", "/readyz"].map(|path| server.status(path, "")), [200, 200, 503]);
}

#[test]
fn a_password_is_taken_as_written_and_never_printed() {
    assert!(config("password: ${DIGITS}").unwrap().http.password.unwrap().is(b"007"));
    assert!(!format!("{:?}", config("password: hunter2").unwrap()).contains("hunter2"));
    for unusable in ["password: ''", "password: ", "password: [hunter2]", "password: {hunter2: 1}"] {
        let error = config(unusable).unwrap_err();
        assert!(error.contains("http.password: give a password") && !error.contains("hunter2"), "{unusable}: {error}");
    }
}

#[test]
fn a_report_covers_the_whole_backtest_and_changes_no_alert() {
    let project = project();
    project.write_lines("events.jsonl", &orders(400, 40, 5..9));
    project.run("backtest events.jsonl --alerts plain.jsonl");
    project.run("backtest events.jsonl --alerts reported.jsonl --report report.html");
    assert_eq!(project.read("plain.jsonl"), project.read("reported.jsonl"));

    let report = project.read("report.html");
    let data = report.split_once(r#"id="report">"#).unwrap().1.split_once("</script>").unwrap().0;
    assert!(!data.contains('<') && report.contains("<li>m: Warning: &lt;script&gt;: "));
    let model = &serde_json::from_str::<Value>(data).unwrap()["models"][0];
    assert_eq!(
        (&model["verdict"], &model["standing"], &model["backtest"]["checks"]),
        (&json!("warning"), &json!(0), &json!(400))
    );
    let long = &model["history"]["long"];
    assert_eq!((&long["start"], &long["step_ms"]), (&json!("2026-01-05T00:00:00Z"), &json!(4 * PANE)));
    assert_eq!(long["verdicts"].as_array().unwrap()[..2], ["ok", "warning"]);

    let (code, printed) = project.attempt("backtest events.jsonl --report events.jsonl");
    assert!(code == 2 && printed.contains("is an input"), "{printed}");
}

#[test]
fn no_name_in_a_csv_file_starts_a_formula() {
    let row = |dice: &mut Dice| json!({"=cmd": dice.pick(&["a", "b"]), " +x": dice.normal(), "version": "@v"});
    let project = Project::new("segments: ['=cmd']", &rows(500, row));
    project.write_lines("events.jsonl", &stream(0..1, 100, |dice, _| row(dice)));
    project.run("backtest events.jsonl --results results.csv");
    let csv = project.read("results.csv");
    for name in ["=cmd", "=cmd=a", " +x", "@v"] {
        assert!(csv.contains(&format!(",'{name},")) && !csv.contains(&format!(",{name},")), "{name}");
    }
}

#[test]
fn an_open_page_on_loopback_answers_to_no_other_name() {
    let server = Server::start("", None, START);
    let status = |host: &str| server.status("/api/models", &format!("Host: {host}\r\n"));
    assert_eq!(["localhost:9464", "127.0.0.1", "[::1]:9464", "site.example:9464"].map(status), [200, 200, 200, 403]);
}
