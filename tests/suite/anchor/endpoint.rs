//! What the client sends and understands, and what it keeps to itself.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use driftline::config::EndpointConfig;
use driftline::endpoint::{Endpoint, Output, Row};
use serde_json::{Value, json};

use crate::support::*;

const OIP: &str = "/v2/models/m/infer";
const KSERVE: &str = "/v1/models/m:predict";
const MLFLOW: &str = "/invocations";

fn config(url: &str, mut settings: Value) -> EndpointConfig {
    settings["url"] = json!(url);
    serde_json::from_value(settings).unwrap()
}

fn table(rows: Value) -> Vec<Row> {
    serde_json::from_value(rows).unwrap()
}

fn two_rows() -> Vec<Row> {
    table(json!([{"b": 1.5, "a": 7}, {"b": null, "a": 8}]))
}

/// Gives the outcome and the requests' bodies. `answer` is told how many came before.
fn call(
    path: &str,
    settings: Value,
    rows: &[Row],
    answer: impl Fn(usize, &Request) -> Response + Send + 'static,
) -> (anyhow::Result<Vec<Output>>, Vec<Value>) {
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let seen = bodies.clone();
    let address = serve(move |request| {
        seen.lock().unwrap().push(serde_json::from_slice(&request.body).unwrap());
        let earlier = seen.lock().unwrap().len() - 1;
        answer(earlier, request)
    });
    let outcome = Endpoint::new(&config(&(address + path), settings)).unwrap().predict(rows);
    (outcome.map(|(outputs, _)| outputs).map_err(Into::into), bodies.lock().unwrap().clone())
}

#[test]
fn each_protocol_gets_the_rows_in_its_own_form() {
    let sent = |path, settings, rows: &[Row]| call(path, settings, rows, |_, _| Response::new(400, "")).1.remove(0);
    let mixed = table(json!([{"n": 1, "t": "NL", "v": [0.5, 1]}, {"n": 2, "t": null}]));
    assert_eq!(
        sent(OIP, json!({"input": "x", "datatypes": {"x": "FP32"}, "score": "p"}), &two_rows()),
        json!({"inputs": [{"name": "x", "shape": [2, 2], "datatype": "FP32", "data": [1.5, 7.0, null, 8.0]}],
            "outputs": [{"name": "p"}]})
    );
    assert_eq!(
        sent(OIP, json!({}), &mixed),
        json!({"parameters": {"content_type": "pd"}, "inputs": [
            {"name": "n", "shape": [2, 1], "datatype": "INT64", "data": [1, 2]},
            {"name": "t", "shape": [2, 1], "datatype": "BYTES", "data": ["NL", null], "parameters": {"content_type": "str"}},
            {"name": "v", "shape": [2, 2], "datatype": "FP64", "data": [0.5, 1.0, null, null]}]})
    );
    assert_eq!(sent(KSERVE, json!({}), &two_rows()), json!({"instances": [[1.5, 7], [null, 8]]}));
    assert_eq!(sent(KSERVE, json!({"layout": "records"}), &two_rows()), json!({"instances": two_rows()}));
    assert_eq!(
        sent(MLFLOW, json!({"parameters": {"k": 3}, "datatypes": {"a": "BYTES"}}), &two_rows()),
        json!({"dataframe_split": {"columns": ["b", "a"], "data": [[1.5, "7"], [null, "8"]]}, "params": {"k": 3}})
    );
}

#[test]
fn answers_of_every_usual_shape_give_predictions_and_scores() {
    let tensors = r#"{"outputs": [{"name": "p", "shape": [2, 2], "datatype": "FP32", "data": [[1, 0], [0, 1]]},
        {"name": "c", "shape": [2, 1], "datatype": "BYTES", "data": ["no", "yes"]}]}"#;
    let cases = [
        (OIP, json!({}), tensors, json!(["yes", [0.0, 1.0]])),
        (OIP, json!({"score": "p"}), tensors, json!([null, [0.0, 1.0]])),
        (KSERVE, json!({}), r#"{"predictions": [0, 1]}"#, json!([1, []])),
        (KSERVE, json!({}), r#"{"predictions": [[1.5], [2.5]]}"#, json!([2.5, []])),
        (KSERVE, json!({}), r#"{"predictions": [[4, 5], [6, 7]]}"#, json!([[6, 7], []])),
        (KSERVE, json!({"score": "predictions"}), r#"{"predictions": [0.1, 0.2]}"#, json!([null, [0.2]])),
        (MLFLOW, json!({}), r#"{"predictions": [[0.9, 0.1], [NaN, 0.8]]}"#, json!([null, [null, 0.8]])),
        (
            MLFLOW,
            json!({}),
            r#"{"predictions": [{"0": 0.9, "1": 0.1}, {"1": 0.8, "0": 0.2}]}"#,
            json!([null, [0.2, 0.8]]),
        ),
        (
            MLFLOW,
            json!({}),
            r#"{"predictions": [{"score": 0.9, "label": "a"}, {"score": 0.7, "label": "b"}]}"#,
            json!(["b", [0.7]]),
        ),
        (MLFLOW, json!({"prediction": "y"}), r#"{"predictions": {"x": [1, 2], "y": [3, 4]}}"#, json!([4, []])),
        (MLFLOW, json!({}), "[3, 4]", json!([4, []])),
    ];
    for (path, settings, answer, expected) in cases {
        let last = call(path, settings, &two_rows(), move |_, _| Response::new(200, answer)).0.unwrap().remove(1);
        assert_eq!(json!([last.prediction, last.scores]), expected, "{answer}");
    }
}

#[test]
fn batches_keep_their_order_through_passing_failures() {
    let rows: Vec<_> = (0..5).flat_map(|x| table(json!([{"x": x}]))).collect();
    let (outputs, bodies) = call(KSERVE, json!({"batch": 2}), &rows, |earlier, request| match earlier {
        1 => Response::new(503, ""),
        2 => Response::new(429, ""),
        _ => Response::new(200, String::from_utf8_lossy(&request.body).replace("instances", "predictions")),
    });
    assert_eq!(Value::from_iter(outputs.unwrap().into_iter().map(|output| output.prediction)), json!([0, 1, 2, 3, 4]));
    assert_eq!(bodies.len(), 5);
    let attempts = |status| call(KSERVE, json!({"retries": 1}), &rows, move |_, _| Response::new(status, "")).1.len();
    assert_eq!([500, 400, 401].map(attempts), [2, 1, 1]);
}

#[test]
fn an_error_says_what_is_wrong_and_quotes_no_feature_and_no_credential() {
    let rows = table(json!([{"name": "private-value"}]));
    let echo = |request: &Request| {
        format!("{} {:?} {}", request.target, request.headers, String::from_utf8_lossy(&request.body))
    };
    type Answer = fn(String) -> Response;
    let cases: [(_, _, Answer); 7] = [
        (json!({}), "500 Internal Server Error", |echo| Response::new(500, echo)),
        (json!({}), "check the credentials", |echo| Response::new(403, echo)),
        (json!({}), "is not JSON", |echo| Response::new(200, echo)),
        (json!({}), "one value for each", |echo| Response::new(200, json!({"predictions": [echo, 1]}).to_string())),
        (json!({"score": "p"}), "no output `p`", |echo| Response::new(200, json!([{echo: 1}]).to_string())),
        (json!({"datatypes": {"name": "INT64"}}), "`name` cannot be sent", |_| Response::new(200, "[1]")),
        (json!({}), "over 32 MB", |_| Response::new(200, vec![b' '; 33 << 20])),
    ];
    for (mut settings, expected, answer) in cases {
        (settings["headers"], settings["retries"]) = (json!({"Authorization": "Bearer private-token"}), json!(0));
        let path = "/invocations?code=private-key";
        assert!(!format!("{:?}", config(&format!("http://127.0.0.1{path}"), settings.clone())).contains("private"));
        let error = call(path, settings, &rows, move |_, request| answer(echo(request))).0.unwrap_err();
        let told = format!("{error:#} {error:?} {error:#?}");
        assert!(told.contains(expected) && !told.contains("private"), "{told}");
        let said = error.downcast_ref::<driftline::endpoint::Failure>().unwrap().answer().unwrap_or_default();
        assert!(!said.contains("private-token") && !said.contains("private-key"), "{said}");
    }
}

#[test]
fn headers_reach_the_endpoint_and_do_not_follow_a_redirect() {
    let (outcome, bodies) = call(MLFLOW, json!({"headers": {"X-Key": "k"}}), &two_rows(), |_, request| {
        let status = if request.headers["x-key"] == "k" { 307 } else { 401 };
        Response { headers: vec![("Location", "/elsewhere".to_owned())], ..Response::new(status, "") }
    });
    assert!(outcome.unwrap_err().to_string().contains("redirects are not followed"));
    assert_eq!(bodies.len(), 1);
}

#[test]
fn a_server_that_hangs_is_given_up_on() {
    let (outcome, _) = call(MLFLOW, json!({"timeout": "1s", "retries": 0}), &two_rows(), |_, _| {
        std::thread::sleep(Duration::from_secs(30));
        Response::new(200, "[1, 2]")
    });
    assert!(outcome.unwrap_err().to_string().contains("no answer within 1s"));
}

#[test]
fn a_row_that_the_model_refuses_costs_no_other_its_answer() {
    let address = serve(|request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let firsts: Vec<_> = body["instances"].as_array().unwrap().iter().map(|row| row[0].clone()).collect();
        let status = if firsts.contains(&json!(13)) { 400 } else { 200 };
        Response::new(status, json!({"predictions": firsts}).to_string())
    });
    let endpoint = Endpoint::new(&config(&(address + "/v1/models/m:predict"), json!({}))).unwrap();
    let answers = endpoint.predict_some(&table(json!([{"n": 13}, {"n": 1}, {"n": 2}]))).unwrap();
    let predictions: Vec<_> = answers.into_iter().map(|answer| Some(answer?.prediction)).collect();
    assert_eq!(json!(predictions), json!([null, 1, 2]));
    assert!(endpoint.predict_some(&table(json!([{"n": 13}, {"n": 13}]))).is_err());
}
