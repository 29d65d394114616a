//! Every format of message gives the rows that plain JSON gives.

use std::sync::Arc;

use driftline::config::{ModelConfig, Role, Task};
use driftline::input::message::{Language, OwnedRecord, Parcel, Schemas, Unpacker, Writer};
use driftline::input::{Decoder, Input, Reason, Schema, Type};
use rand::seq::SliceRandom;
use serde_json::Map;

use super::fixtures::*;
use crate::support::Dice;

fn plain_rows() -> Vec<String> {
    rows_of(&Reading::of("json").read(&RECORDS["json"]).unwrap().0)
}

#[track_caller]
fn assert_plain(name: &str, reading: &mut Reading, records: &[OwnedRecord]) {
    let ((batches, refusals), expected) = (reading.read(records).unwrap(), plain_rows());
    assert_eq!(refusals.first(), None, "{name}");
    let rows = rows_of(&batches);
    assert_eq!(rows.len(), EVENTS, "{name}");
    rows.iter().zip(&expected).for_each(|(row, expected)| assert_eq!(row, expected, "{name}"));
}

#[test]
fn one_data_set_gives_the_same_rows_in_every_format() {
    assert_eq!(
        plain_rows()[0],
        "1767571200000 amount=8.73, change=1, country=FR, embedding=-1.25 1.75 -2, id=00000000-0000-0000-0000-000000000001, \
         label=#0, member=1, prediction=0, price=70.64, score=0.134, user.age=25, version=3"
    );
    assert_eq!(RECORDS.len(), 21);
    RECORDS.iter().for_each(|(name, records)| assert_plain(name, &mut Reading::of(name), records));
}

#[test]
fn with_a_registry_one_topic_may_mix_formats() {
    let names = [
        "json",
        "json-framed",
        "json-guid",
        "avro",
        "avro-guid",
        "protobuf",
        "protobuf-guid",
        "cloudevents",
        "cloudevents-binary",
    ];
    let mixed: Vec<_> = (0..EVENTS).map(|index| RECORDS[names[index % names.len()]][index].clone()).collect();
    assert_plain(
        "mixed",
        &mut Reading::new(&format!("{}\n{}", settings_for("avro"), settings_for("cloudevents")), ""),
        &mixed,
    );
}

#[test]
fn framed_messages_need_no_registry_beside_a_schema_file() {
    for (file, names) in [("avro-bare", ["avro", "avro-guid"]), ("protobuf-bare", ["protobuf-nested", "protobuf-guid"])]
    {
        let mut reading = Reading::new(&settings_for(file).replace("imports:", "framed: true, imports:"), "");
        names.into_iter().for_each(|name| assert_plain(name, &mut reading, &RECORDS[name]));
    }
}

#[test]
fn every_format_can_be_written_as_json() {
    for (name, records) in RECORDS.iter().filter(|(name, _)| *name != "outside" && !name.starts_with("cloudevents")) {
        let (mut reading, mut rewritten) = (Reading::of(name), Vec::new());
        for record in records {
            let mut keep = |payload| rewritten.push(OwnedRecord { payload, ..OwnedRecord::default() });
            reading
                .formats
                .of("predictions")
                .unpack(record, |parcel| keep(parcel.unwrap().to_json().unwrap()))
                .unwrap();
        }
        assert_plain(name, &mut Reading::of("json"), &rewritten);
    }
}

#[test]
fn models_that_share_a_topic_get_their_own_events_in_every_format() {
    for (name, records) in &*RECORDS {
        let mut reading = Reading::of(name);
        let named = |other: &str| {
            Arc::new(Schema::new(
                &ModelConfig { name: other.to_owned(), ..reading.project.model() },
                reading.schema.inputs.clone(),
            ))
        };
        let (a, b, own) = (named("a"), named("b"), named("m"));
        let (batches, _) = reading.read_for(&[a.clone(), own, b.clone()], records).unwrap();
        assert!(batches.iter().all(|batch| batch.schema.model == "m") && rows_of(&batches) == plain_rows(), "{name}");
        for strangers in [vec![a.clone()], vec![a, b]] {
            let (_, refusals) = reading.read_for(&strangers, records).unwrap();
            assert_eq!(
                refusals.iter().filter(|refusal| refusal.reason == Reason::OtherModel).count(),
                EVENTS,
                "{name}"
            );
        }
    }
}

#[test]
fn a_value_may_come_from_the_topic_or_from_within_the_key() {
    let mut reading = Reading::new("", "fields: {version: $topic, id: $key.order.number, timestamp: $header.at}");
    let record = OwnedRecord {
        topic: "canary".to_owned(),
        key: br#"{"order":{"number":17}}"#.to_vec(),
        headers: vec![("at".to_owned(), b"2026-03-09 00:00:00".to_vec())],
        payload: br#"{"amount":1}"#.to_vec(),
    };
    let row = rows_of(&reading.read(&[record]).unwrap().0).remove(0);
    assert!(row.starts_with("1773014400000 ") && row.contains("id=17,") && row.ends_with("version=canary"), "{row}");
}

#[test]
fn a_bad_item_of_an_array_costs_no_other() {
    let mut reading = Reading::of("json");
    let mut read = |payload: &str| {
        let (batches, refusals) =
            reading.read(&[OwnedRecord { payload: payload.into(), ..OwnedRecord::default() }]).unwrap();
        (rows_of(&batches).len(), refusals.iter().map(|refusal| refusal.reason).collect::<Vec<_>>())
    };
    assert_eq!(
        read(r#"[{"amount":1}, 7, {"amount":2,"timestamp":"noon"}, {"amount":NaN}]"#),
        (2, vec![Reason::NotAnEvent, Reason::BadTimestamp])
    );
    assert_eq!(read(r#"[{"amount":1}, {"amo"#), (1, vec![Reason::Malformed]));
    assert_eq!(
        read(r#"[{"country":"}","a":{"b":"{"},"amount":1} , {"country":"\"}","amount":2},{"amount":x}]"#),
        (2, vec![Reason::Malformed])
    );
    assert_eq!(read("[]"), (0, vec![Reason::Empty]));
    assert_eq!(read("\u{feff} {\"amount\":1}"), (1, vec![]));
}

#[test]
fn framed_messages_without_a_schema_say_what_to_set() {
    let (_, refusals) = Reading::of("json").read(&RECORDS["avro"][..1]).unwrap();
    assert!(
        refusals[0].reason == Reason::NoSchema && refusals[0].to_string().contains("set schema_registry"),
        "{refusals:?}"
    );
    let (_, refusals) = Reading::of("avro-bare").read(&RECORDS["avro-evolving"]).unwrap();
    assert_eq!(refusals.len(), EVENTS);
}

/// The one row of a model with these inputs, from a message of this schema.
fn row_of(language: Language, schema: &str, message: &[u8], inputs: impl IntoIterator<Item = Input>) -> String {
    let unpacker = Unpacker::new(
        Schemas::Fixed { writer: Writer::parse(language, schema, &[], None).unwrap(), framed: false },
        false,
    );
    let mut decoder = Decoder::new(&[Arc::new(Schema::new(&ModelConfig::new("m", Task::Ranking), inputs))]);
    let keep = |parcel: Result<&Parcel, _>| {
        let event = decoder.decode_parcel(parcel.unwrap()).unwrap();
        decoder.keep(event);
    };
    unpacker.unpack(&message, keep).unwrap();
    let batches: Vec<_> = decoder.drain().map(|(_, batch)| batch).collect();
    rows_of(&batches).remove(0).split_once(' ').unwrap().1.replace('\u{1f}', "|")
}

fn ranked(language: Language, schema: &str, message: &[u8]) -> String {
    let inputs = [
        Input::role(Role::Prediction, Type::Items),
        Input::role(Role::Id, Type::Text),
        Input { name: "x".into(), kind: Type::Number },
    ];
    row_of(language, schema, message, inputs)
}

fn varint(number: usize) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}

/// A random number of this Protobuf type, and its bytes as the field with this number.
fn wire_field(dice: &mut Dice, kind: &str, number: usize) -> (f64, Vec<u8>) {
    let (real, whole) = (dice.normal(), dice.below(100_000));
    let (value, wire_type, bytes) = match kind {
        "double" => (real, 1, real.to_le_bytes().to_vec()),
        "float" => (f64::from(real as f32), 5, (real as f32).to_le_bytes().to_vec()),
        _ => (whole as f64, 0, varint(whole)),
    };
    (value, [varint(number << 3 | wire_type), bytes].concat())
}

/// Floats that come in the order of their numbers have a loop of their own, which reversed ones pass by.
#[test]
fn protobuf_numbers_in_any_order_give_the_row_that_json_gives() {
    for seed in 0..300 {
        let (mut dice, mut number) = (Dice::new(seed), 0);
        let (mut declared, mut inputs, mut fields, mut event) = (String::new(), Vec::new(), Vec::new(), Map::new());
        for index in 0..1 + dice.below(50) {
            number += dice.pick(&[1, 1, 1, 2, 200]);
            let (name, kind) = (format!("f{index}"), dice.pick(&["double", "double", "float", "int64"]));
            let (presence, times) =
                if index == 0 { ("", 1) } else { (dice.pick(&["", "optional"]), dice.pick(&[0, 1, 1, 1, 2])) };
            declared += &format!("{presence} {kind} {name} = {number}; ");
            // The last of a field's values counts.
            let (values, written): (Vec<_>, Vec<_>) = (0..times).map(|_| wire_field(&mut dice, kind, number)).unzip();
            event.insert(name.clone(), values.last().copied().or(presence.is_empty().then_some(0.0)).into());
            fields.push(written.concat());
            fields.extend(dice.chance(0.05).then(|| wire_field(&mut dice, kind, 15_000).1));
            inputs.push(Input { name, kind: Type::Number });
        }
        let schema = format!("syntax = \"proto3\"; message M {{ {declared}}}");
        let expected = row_of(Language::Json, "", &serde_json::to_vec(&event).unwrap(), inputs.clone());
        let (in_order, reversed) = (fields.concat(), fields.iter().rev().flatten().copied().collect());
        fields.shuffle(&mut dice.0);
        for message in [in_order, reversed, fields.concat()] {
            assert_eq!(row_of(Language::Protobuf, &schema, &message, inputs.clone()), expected, "seed {seed}");
        }
    }
}

#[test]
fn rarer_encodings_follow_the_specifications() {
    // A list in two parts around another field, an unknown field, and a built-in type of Confluent's.
    let proto = r#"syntax = "proto3"; import "confluent/type/decimal.proto"; import "google/type/money.proto";
        message M { repeated string prediction = 1; string id = 2; confluent.type.Decimal x = 3; google.type.Money m = 4; }"#;
    let message = b"\x0a\x01a\x12\x01i\x48\x07\x0a\x01b\x1a\x05\x0a\x01\x85\x18\x01\x22\x00";
    assert_eq!(ranked(Language::Protobuf, proto, message), "id=i, prediction=a|b, version=#0, x=-12.3");
    // A map as a registry may spell it, and numbers that are not packed.
    let proto = "syntax = \"proto2\"; message M { repeated int32 prediction = 1; repeated E features = 2;
        message E { option map_entry = true; optional string key = 1; optional sint32 value = 2; } }";
    assert_eq!(
        ranked(Language::Protobuf, proto, b"\x08\x07\x08\x09\x12\x05\x0a\x01x\x10\x03"),
        "id=, prediction=7|9, version=#0, x=-2"
    );
    // Blocks with a negative count and their size, and a UUID of 16 bytes.
    let avro = r#"{"type":"record","name":"M","fields":[{"name":"prediction","type":{"type":"array","items":"long"}},
        {"name":"id","type":{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}},{"name":"x","type":"string"}]}"#;
    let message = [&b"\x03\x04\x0e\x12\x02\x01\x00"[..], &[0xab; 16], b"\x061.5"].concat();
    assert_eq!(
        ranked(Language::Avro, avro, &message),
        "id=abababab-abab-abab-abab-abababababab, prediction=7|9|-1, version=#0, x=1.5"
    );
}
