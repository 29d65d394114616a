//! The JSON decoder: its fast path equals its general one, and no message harms another.

use std::path::Path;
use std::sync::Arc;

use driftline::config::Config;
use driftline::input::value::is_wrong_type;
use driftline::input::{Batch, Decoder, Input, Reason, Schema, Type, Values};
use rand::RngExt;

use crate::support::Dice;

fn schema(name: &str, settings: &str) -> Arc<Schema> {
    let text = format!("models: [{{name: {name}, task: binary, reference: r, {settings}}}]");
    let model = Config::parse(&text, Path::new("c.yaml"), |_| None).unwrap().models.remove(0);
    let scores = Type::Vector { width: 2, keys: vec!["no".into(), "yes".into()] };
    let inputs = [
        ("x", Type::Number),
        ("user.age", Type::Number),
        ("c", Type::Category),
        ("score", scores),
        ("prediction", Type::Items),
    ];
    Arc::new(Schema::new(&model, inputs.map(|(name, kind)| Input { name: name.into(), kind })))
}

/// A batch's only row, with numbers as their bits.
fn spell(batch: &Batch) -> String {
    let value = |values: &Values| match values {
        Values::Numbers(numbers) | Values::Vectors(numbers, _) => {
            format!("{:x?}", numbers.values().iter().map(|n| n.to_bits()).collect::<Vec<_>>())
        }
        Values::Categories(categories) => {
            format!("{:?}", categories.name(categories.codes.value(0)).ok_or(categories.codes.value(0)))
        }
        Values::Texts(texts) => texts.value(0).to_owned(),
    };
    format!("{} {:?}", batch.times.value(0), batch.columns.iter().map(value).collect::<Vec<_>>())
}

fn decode(decoder: &mut Decoder, message: &[u8]) -> Result<Batch, Reason> {
    let event = decoder.decode(message).map_err(|refusal| refusal.reason)?;
    decoder.keep(event);
    Ok(decoder.drain().next().unwrap().1)
}

#[test]
fn a_learned_layout_gives_what_the_general_parser_gives() {
    let values: Vec<&str> = r#"0 -0 7 -12 41.5 0.000001 1e5 -2.5E-3 1e999 12345678 123456789.25 0.1234567890123456789 1773014400123
        99999999999999999999999 01 1. .5 +1 - 1e NaN -Infinity true false null "" "a" "m" "12.5" "sixteen-or-more-letters" "é" "a\"b"
        "\u00e9" "\x" "2026-03-09T04:05:00Z" [] [0.25,0.75] [1,2,3] ["a",2] {} {"age":3} {"no":0.1,"yes":0.9} {"x":1}"#
        .split_whitespace()
        .collect();
    let templates = [
        r#"{"timestamp":@,"model":@,"features":{"x":@,"c":@,"user":{"age":@}},"score":@}"#,
        r#"{ "x": @, "other": @, "user": @, "prediction": @, "version": @ }"#,
        r#"{"a key of more than sixteen bytes":@,"features":@,"c":@,"x":@,"x":@}"#,
    ];
    let schemas = [schema("m", "")];
    let (mut dice, mut seasoned, mut accepted) = (Dice::new(0), Decoder::new(&schemas), 0);
    for _ in 0..20_000 {
        let fill = |piece: &str, dice: &mut Dice| {
            piece.replace('@', if dice.chance(0.6) { r#""m""# } else { dice.pick(&values) })
        };
        let mut message = dice
            .pick(&templates)
            .split_inclusive('@')
            .map(|piece| fill(piece, &mut dice))
            .collect::<String>()
            .into_bytes();
        let at = dice.below(message.len());
        match dice.below(20) {
            0 => message.truncate(at),
            1 => message[at] = dice.0.random(),
            2 => message.insert(at, b' '),
            _ => {}
        }
        let general = decode(&mut Decoder::new(&schemas), &message).map(|batch| spell(&batch));
        accepted += usize::from(general.is_ok());
        assert_eq!(
            decode(&mut seasoned, &message).map(|batch| spell(&batch)),
            general,
            "{}",
            String::from_utf8_lossy(&message)
        );
    }
    assert!((5000..19_000).contains(&accepted), "{accepted}");
}

/// Some of a few keys in any order, with objects within objects, spaced as one of several writers would.
fn any_object(dice: &mut Dice, depth: usize, [comma, colon, inside]: [&str; 3]) -> String {
    let keys =
        ["x", "c", "features", "user", "age", "user.age", "score", "no", "yes", "version", "a:}", r#"q\""#, r"\u0078"];
    let values =
        ["1.5", "-20", "null", r#""text""#, "[0.25,0.75]", "[1e-3, 2]", "[1,null]", "[1]", "[1,2,3]", "[1,2,]"];
    let entry = |_| {
        let key =
            if dice.chance(0.05) { format!("{:0>200}", dice.below(1 << 30)) } else { dice.pick(&keys).to_owned() };
        let is_object = depth < 3 && dice.chance(0.25);
        let value =
            if is_object { any_object(dice, depth + 1, [comma, colon, inside]) } else { dice.pick(&values).to_owned() };
        format!(r#""{key}"{colon}{value}"#)
    };
    let entries: Vec<_> = (0..[4, 2, 1, 0][depth]).map(entry).collect();
    format!("{{{inside}{}{inside}}}", entries.join(comma))
}

#[test]
fn keys_in_any_order_and_spacing_give_what_the_general_parser_gives() {
    let spacings = [[",", ":", ""], [", ", ": ", ""], [",\n\t", " : ", "\r\n"]];
    let schemas = [schema("m", "")];
    let (mut dice, mut seasoned, mut accepted) = (Dice::new(0), Decoder::new(&schemas), 0);
    for _ in 0..20_000 {
        let spacing = dice.pick(&spacings);
        let mut message = any_object(&mut dice, 0, spacing).into_bytes();
        let at = dice.below(message.len());
        match dice.below(10) {
            0 => drop(message.remove(at)),
            1 => message.insert(at + 1, dice.pick(b",:{}\" \x0c")),
            _ => {}
        }
        let general = decode(&mut Decoder::new(&schemas), &message).map(|batch| spell(&batch));
        accepted += usize::from(general.is_ok());
        assert_eq!(decode(&mut seasoned, &message).map(|batch| spell(&batch)), general, "{}", message.escape_ascii());
    }
    assert!((5000..19_000).contains(&accepted), "{accepted}");
}

#[test]
fn numbers_are_read_to_the_last_bit() {
    let (mut dice, mut decoder) = (Dice::new(0), Decoder::new(&[schema("m", "")]));
    for _ in 0..20_000 {
        let text = format!("{:.*}", dice.below(19), dice.normal() * 10_f64.powi(dice.below(20) as i32 - 6));
        let batch =
            decode(&mut decoder, format!(r#"{{"x":{text},"c":"sixteen bytes of padding"}}"#).as_bytes()).unwrap();
        assert_eq!(batch.numbers("x").unwrap()[0].to_bits(), text.parse::<f64>().unwrap().to_bits(), "{text}");
    }
}

#[test]
fn flat_nested_and_moved_fields_give_one_row() {
    let row = |settings, message: &str| {
        spell(&decode(&mut Decoder::new(&[schema("m", settings)]), message.as_bytes()).unwrap())
    };
    let nested =
        row("", r#"{"timestamp":1773014400000,"features":{"x":1.5,"user":{"age":30},"c":"a"},"score":[0.2,0.8]}"#);
    assert_eq!(
        row("", r#"{"score":{"yes":0.8,"no":0.2},"c":"a","user.age":"30","x":1.5,"timestamp":"2026-03-09T00:00:00Z"}"#),
        nested
    );
    let moved = r#"{"meta":{"at":1773014400},"x":1.5,"user":{"age":30},"c":"a","p_no":0.2,"p_yes":0.8}"#;
    assert_eq!(row("fields: {timestamp: meta.at, score: 'p_*'}", moved), nested);
}

#[test]
fn a_wrong_type_costs_only_its_own_value() {
    let batch =
        decode(&mut Decoder::new(&[schema("m", "")]), br#"{"x":"forty","user":{"age":30},"score":[1,2,3]}"#).unwrap();
    assert!(
        is_wrong_type(batch.numbers("x").unwrap()[0])
            && is_wrong_type(batch.vectors("score").unwrap().next().unwrap()[0])
    );
    assert_eq!(batch.numbers("user.age").unwrap(), [30.0]);
}

#[test]
fn each_bad_message_has_its_reason() {
    let mut decoder = Decoder::new(&[schema("a", ""), schema("b", "fields: {model: meta.model}")]);
    let (deep, huge) = (
        format!(r#"{{"model":"a","z":{}}}"#, "[".repeat(100_000)),
        format!(r#"{{"model":"a","z":"{}"}}"#, "z".repeat(9 << 20)),
    );
    for (message, reason) in [
        ("", Reason::Empty),
        ("not json", Reason::Malformed),
        (r#"{"model":"a","x":1} trailing"#, Reason::Malformed),
        (&deep, Reason::Malformed),
        (&huge, Reason::TooLarge),
        ("[1]", Reason::NotAnEvent),
        (r#"{"model":"a","z":1}"#, Reason::NotAnEvent),
        (r#"{"x":1}"#, Reason::NoModel),
        (r#"{"model":"c","x":1}"#, Reason::OtherModel),
        (r#"{"model":"a","x":1,"timestamp":"noon"}"#, Reason::BadTimestamp),
    ] {
        assert_eq!(decode(&mut decoder, message.as_bytes()).err(), Some(reason), "{message:.40}");
    }
    assert_eq!(decode(&mut decoder, br#"{"x":1,"meta":{"model":"b"}}"#).unwrap().schema.model, "b");
}

#[test]
fn refused_messages_leave_nothing_in_the_batch() {
    let mut decoder = Decoder::new(&[schema("m", "labels: {fields: {label: outcome}}")]);
    let kept = decoder.decode(br#"{"c":"kept","prediction":["a"]}"#).unwrap();
    decoder.keep(kept);
    for number in 0..10_000 {
        assert!(
            decoder
                .decode(format!(r#"{{"c":"{number}","prediction":["{number}"],"model":"other"}}"#).as_bytes())
                .is_err()
        );
    }
    assert_eq!(decoder.decode(br#"{"id":1,"outcome":1,"timestamp":1773014400}"#).unwrap_err().reason, Reason::Label);
    let batch = decoder.drain().next().unwrap().1;
    let categories = batch.categories("c").unwrap();
    assert!(
        categories.name(categories.codes.value(0)) == Some("kept")
            && arrow::array::Array::len(&categories.names) < 2100
    );
}
