//! A made-up shop whose orders a fraud model scores. It is the traffic of `demo` and of `send --generate`.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde_json::json;

use crate::time::Millis;

pub const CONFIG: &str = "\
kafka:
  brokers: localhost:9092
models:
  - name: fraud
    task: binary
    reference: reference.jsonl
    segments: [country]
";

const COUNTRIES: [(&str, f64); 5] = [("DE", 0.35), ("FR", 0.25), ("NL", 0.18), ("ES", 0.12), ("PL", 0.1)];
const DEVICES: [(&str, f64); 3] = [("phone", 0.6), ("desktop", 0.3), ("tablet", 0.1)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    /// Amounts come in cents.
    Cents,
    /// The age of accounts is often missing.
    Missing,
    /// Each order gets another customer's order count.
    BrokenJoin,
    /// Deliveries in one country go much further.
    OneCountry,
    /// The model is less sure of its answers.
    Unsure,
}

impl Fault {
    pub const ALL: [Self; 5] = [Self::Cents, Self::Missing, Self::BrokenJoin, Self::OneCountry, Self::Unsure];

    pub fn story(self) -> &'static str {
        match self {
            Self::Cents => "planting a fault: the checkout starts to send amounts in cents",
            Self::Missing => "planting a fault: the account service times out for a third of the orders",
            Self::BrokenJoin => "planting a fault: a broken join gives orders another customer's history",
            Self::OneCountry => "planting a fault: a warehouse closes, and Polish deliveries go much further",
            Self::Unsure => "planting a fault: a new kind of customer leaves the model unsure",
        }
    }
}

pub struct Shop(SmallRng);

impl Shop {
    pub fn new(seed: u64) -> Self {
        Self(SmallRng::seed_from_u64(seed))
    }

    fn choose(&mut self, choices: &[(&'static str, f64)]) -> &'static str {
        let mut left: f64 = self.0.random();
        let chosen = choices.iter().find(|(_, share)| {
            left -= share;
            left < 0.0
        });
        chosen.unwrap_or(&choices[0]).0
    }

    /// One scored order, as JSON.
    pub fn event(&mut self, time: Millis, fault: Option<Fault>, labelled: bool) -> String {
        let (country, device) = (self.choose(&COUNTRIES), self.choose(&DEVICES));
        let [size, loyalty, distance, amount, items, orders, stranger]: [f64; 7] =
            std::array::from_fn(|_| self.0.sample(StandardNormal));
        let has = |planted: Fault| fault == Some(planted);
        let round = |value: f64, decimals: i32| (value * 10_f64.powi(decimals)).round() / 10_f64.powi(decimals);

        let odds = (-2.0 + 1.3 * size - 1.5 * loyalty + 0.9 * distance) * if has(Fault::Unsure) { 0.5 } else { 1.0 };
        let score = round(1.0 / (1.0 + (-odds).exp()), 5);
        let history = if has(Fault::BrokenJoin) { stranger } else { loyalty };
        let detour = if has(Fault::OneCountry) && country == "PL" { 1.5 } else { 0.0 };
        let is_unknown = has(Fault::Missing) && self.0.random_bool(1.0 / 3.0);
        let mut event = json!({
            "id": format!("{:016x}", self.0.random::<u64>()),
            "timestamp": time,
            "model": "fraud",
            "version": "3",
            "features": {
                "amount": round((3.7 + 0.8 * size + 0.5 * amount).exp() * if has(Fault::Cents) { 100.0 } else { 1.0 }, 2),
                "items": (0.9 + 0.5 * size + 0.3 * items).exp().ceil() as u32,
                "account_age_days": (!is_unknown).then(|| (5.5 + 0.9 * loyalty).exp().round() as u32),
                "previous_orders": (2.0 + 0.8 * history + 0.4 * orders).exp().floor() as u32,
                "delivery_km": round((3.0 + 0.7 * (distance + detour)).exp(), 1),
                "country": country,
                "device": device,
            },
            "prediction": u8::from(score > 0.5),
            "score": score,
        });
        if labelled {
            event["label"] = u8::from(self.0.random_bool(score)).into();
        }
        event.to_string()
    }
}
