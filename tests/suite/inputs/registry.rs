//! The schema registry's client, against a stand-in for its HTTP side.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use driftline::input::Reason;

use super::fixtures::*;
use crate::support::{Response, serve};

fn reading(registry: &str) -> Reading {
    Reading::new(&format!("schema_registry: {{{registry}}}"), "")
}

#[test]
fn credentials_are_sent_and_never_shown() {
    let url = serve(|request| match request.headers.get("authorization").map(String::as_str) {
        Some("Basic a2V5Omh1bnRlcjI=" | "Bearer hunter2") => registry_answer(request),
        other => Response::new(401, format!("who is {other:?}? not wrong-hunter")),
    });
    for right in ["username: key, password: hunter2", "token: hunter2"] {
        assert_eq!(
            rows_of(&reading(&format!("url: '{url}/', {right}")).read(&RECORDS["avro"]).unwrap().0).len(),
            EVENTS
        );
    }
    for wrong in ["username: key, password: wrong-hunter", "token: wrong-hunter"] {
        let error = format!("{:?}", reading(&format!("url: '{url}', {wrong}")).read(&RECORDS["avro"]).unwrap_err());
        assert!(
            error.contains("401") && error.contains("check the credentials") && !error.contains("hunter"),
            "{error}"
        );
    }
    let project = project();
    project.write("driftline.yaml", "schema_registry: {url: 'http://key:hunter2@127.0.0.1'}");
    let (code, printed) = project.attempt("run");
    assert!(code == 2 && printed.contains("move the user and password") && !printed.contains("hunter"), "{printed}");
}

#[test]
fn only_the_registrys_own_word_refuses_a_message() {
    let mut unknown = RECORDS["avro"][0].clone();
    unknown.payload[4] = 99;
    let asked = Arc::new(AtomicUsize::new(0));
    let counted = asked.clone();
    let url = serve(move |request| {
        counted.fetch_add(1, Ordering::Relaxed);
        registry_answer(request)
    });
    let (_, refusals) = reading(&format!("url: '{url}'")).read(&[unknown.clone(), unknown]).unwrap();
    assert_eq!(refusals.iter().map(|refusal| refusal.reason).collect::<Vec<_>>(), [Reason::NoSchema; 2]);
    assert!(refusals[0].to_string().ends_with("the registry has no schema 99") && asked.load(Ordering::Relaxed) == 1);

    for (status, body) in
        [(404, "<html>no such page</html>"), (404, r#"{"error_code":404}"#), (503, ""), (200, "<html>sign in</html>")]
    {
        let url = serve(move |_| Response::new(status, body));
        let error = reading(&format!("url: '{url}'")).read(&RECORDS["avro"]).unwrap_err();
        assert!(error.to_string().contains("reading waits"), "{status} {body}");
    }
}

#[test]
fn the_next_address_serves_when_one_is_down() {
    let down = serve(|_| Response::new(502, ""));
    let (batches, _) = reading(&format!("url: '{down}, {}'", *REGISTRY)).read(&RECORDS["protobuf"]).unwrap();
    assert_eq!(rows_of(&batches).len(), EVENTS);
}

#[test]
fn an_id_that_a_working_registry_has_no_route_for_costs_only_its_record() {
    let url = serve(|request| match request.path().contains("guids") {
        true => Response::new(404, r#"{"error_code":404}"#),
        false => registry_answer(request),
    });
    let mut records = RECORDS["avro"].clone();
    records.insert(1, driftline::input::message::OwnedRecord { payload: vec![1; 40], ..Default::default() });
    let (batches, refusals) = reading(&format!("url: '{url}'")).read(&records).unwrap();
    assert_eq!((rows_of(&batches).len(), refusals[0].reason), (EVENTS, Reason::NoSchema));
}
