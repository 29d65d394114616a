//! The anchor check on a schedule.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::*;

#[test]
fn only_the_owner_checks_and_an_incident_outlives_it() {
    let project = set_up("anchored", 2);
    // The requests by the replica that they name.
    let (shift, callers) = (Arc::new(Mutex::new(0.0)), Arc::new(Mutex::new(BTreeMap::<usize, usize>::new())));
    let (own_shift, seen) = (shift.clone(), callers.clone());
    let url = serve(move |request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        *seen.lock().unwrap().entry(body["params"]["replica"].as_u64().unwrap() as usize).or_default() += 1;
        let shift = *own_shift.lock().unwrap();
        let score = |row: &Value| 1.0 / (1.0 + (-row[0].as_f64().unwrap() - shift).exp());
        let scores = body["dataframe_split"]["data"].as_array().unwrap().iter().map(score);
        Response::new(200, json!({"predictions": Value::from_iter(scores)}).to_string())
    });
    project.write_lines("anchor.jsonl", &rows(50, |dice| json!({"x": dice.normal()})));
    let models = |replica: usize| {
        let endpoint = format!("{{url: '{url}/invocations', parameters: {{replica: {replica}}}}}");
        model(
            "m",
            "anchored",
            &format!("anchor: {{data: anchor.jsonl, every: 1s, max_duration: 30s, endpoint: {endpoint}}}"),
        )
    };
    project.run(&format!("anchor record --config {}", project.deploy("anchored", &models(0)).0));
    let mut replicas: Vec<_> = (0..2).map(|replica| project.start("anchored", &models(replica))).collect();
    replicas.iter().for_each(Service::await_ready);
    let owner = eventually("five checks in a row from one replica", || {
        let callers = &mut *callers.lock().unwrap();
        if callers.len() > 1 {
            callers.clear();
        }
        let (&caller, &calls) = callers.first_key_value()?;
        (calls >= 5 && replicas[caller].metric(&["driftline_check_value", "mean_score"]).is_some()).then_some(caller)
    });
    let statuses = || consume_json("anchored.alerts").iter().map(|alert| alert["status"].clone()).collect::<Vec<_>>();
    assert_eq!(statuses(), [] as [Value; 0]);

    *shift.lock().unwrap() = 1e-4;
    replicas[owner].await_metric(&["driftline_alert", "kind=\"anchor\""], 1.0);
    drop(replicas.remove(owner));
    replicas[0].await_metric(&["driftline_alert", "kind=\"anchor\""], 1.0);
    *shift.lock().unwrap() = 0.0;
    eventually("the resolution", || (statuses().len() > 1).then_some(()));
    assert_eq!(statuses(), ["firing", "resolved"]);
}
