//! No bytes can make a decoder panic, loop or take memory without bound.

use driftline::input::Reason;
use driftline::input::message::{Language, OwnedRecord, Schemas, Unpacker, Writer};
use rand::RngExt;

use super::fixtures::*;
use crate::support::Dice;

fn damage(bytes: &mut Vec<u8>, dice: &mut Dice) {
    let at = dice.below(bytes.len());
    match dice.below(6) {
        0 => bytes.truncate(at.max(1)),
        1 => bytes.insert(at, dice.0.random()),
        2 => bytes[at..].iter_mut().take(dice.below(10)).for_each(|byte| *byte = 0xff),
        3 => bytes[at] ^= 1 << dice.below(8),
        _ => bytes[at] = dice.0.random(),
    }
}

#[test]
fn a_damaged_record_is_read_or_refused_and_harms_no_other() {
    let (mut dice, rounds) = (Dice::new(0), 400);
    for (name, records) in &*RECORDS {
        let mut reading = Reading::of(name);
        let sound = rows_of(&reading.read(&records[..1]).unwrap().0);
        let mut refused = 0;
        for _ in 0..rounds {
            let mut record = dice.pick(records);
            (0..=dice.below(3)).for_each(|_| damage(&mut record.payload, &mut dice));
            let (batches, refusals) = reading.read(&[record.clone(), records[0].clone()]).unwrap();
            assert!(rows_of(&batches).ends_with(&sound), "{name}: {:?}", record.payload);
            refused += usize::from(!refusals.is_empty());
            reading
                .formats
                .of("predictions")
                .unpack(&record, |parcel| drop(parcel.map(|parcel| parcel.to_json())))
                .unwrap();
        }
        assert!(refused > rounds / 10, "{name}: {refused}");
    }
}

fn refusal(language: Language, schema: &str, message: &[u8]) -> String {
    let unpacker = Unpacker::new(
        Schemas::Fixed { writer: Writer::parse(language, schema, &[], None).unwrap(), framed: false },
        false,
    );
    let mut refusal = String::new();
    unpacker
        .unpack(&message, |parcel| refusal = parcel.and_then(|parcel| parcel.to_json()).unwrap_err().to_string())
        .unwrap();
    refusal
}

#[test]
fn claims_that_no_bytes_back_are_refused_at_once() {
    let huge = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    assert!(refusal(Language::Avro, r#"{"type":"array","items":"null"}"#, &huge).contains("more values than bytes"));
    assert!(refusal(Language::Avro, r#""string""#, &huge).contains("ends before"));
    let endless = r#"{"type":"record","name":"A","fields":[{"name":"a","type":"A"}]}"#;
    assert!(refusal(Language::Avro, endless, b"x").contains("200 levels"));
    let nested = (0..300).fold(Vec::new(), |inner: Vec<u8>, _| {
        [&[0x0a, inner.len() as u8 | 0x80, (inner.len() >> 7) as u8], &inner[..]].concat()
    });
    assert!(refusal(Language::Protobuf, "syntax = \"proto3\"; message A { A a = 1; }", &nested).contains("200 levels"));
}

#[test]
fn an_arrow_message_may_not_unpack_without_bound() {
    use arrow::array::{ArrayRef, NullArray, RecordBatch};
    let nulls: ArrayRef = std::sync::Arc::new(NullArray::new(1 << 30));
    let batch = RecordBatch::try_from_iter([("amount", nulls)]).unwrap();
    let mut writer = arrow::ipc::writer::StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    writer.write(&batch).unwrap();
    let record = OwnedRecord { payload: writer.into_inner().unwrap(), ..OwnedRecord::default() };
    let mut outcomes = Vec::new();
    Unpacker::default().unpack(&record, |parcel| outcomes.push(parcel.err().map(|refusal| refusal.reason))).unwrap();
    assert_eq!(outcomes, [Some(Reason::TooLarge)]);
}
