//! Endless traffic that looks like a model's own: rows drawn from a file, each time with a new id and the present time.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::config::{ModelConfig, Role};
use crate::input::{file, json};
use crate::time::Millis;

/// Of all files together. Past it, an even sample of their rows is kept.
const KEPT_BYTES: usize = 256 << 20;

/// The values that are written anew for each event, and the JSON that marks the place of each until a row is cut.
const BLANKS: [(Role, &str); 3] =
    [(Role::Id, r#""\u0000id""#), (Role::Timestamp, r#""\u0000time""#), (Role::Model, r#""\u0000model""#)];

/// A row's JSON without its blanks, so that making an event takes no parsing.
struct Template {
    text: Vec<u8>,
    /// In the order of their places in `text`.
    blanks: Vec<(usize, Role)>,
}

impl Template {
    /// `None` for a row that is no object with members. A row that names no model is given one only if it `needs_name`.
    fn cut(row: &[u8], model: &ModelConfig, needs_name: bool) -> Option<Self> {
        row.trim_ascii().strip_prefix(b"{").filter(|members| members.contains(&b':'))?;
        // Live predictions come without their labels.
        let mut text = json::replace(row, model.path_of(Role::Label), "null").unwrap_or_else(|| row.to_vec());
        for (role, mark) in BLANKS {
            let path = model.path_of(role);
            if let Some(marked) = json::replace(&text, path, mark) {
                text = marked;
            } else if role != Role::Model || needs_name {
                let member = format!("{{{}:{mark},", serde_json::Value::from(path));
                text = [member.as_bytes(), text.trim_ascii().get(1..)?].concat();
            }
        }
        let mut blanks = Vec::new();
        let place = |text: &[u8], mark: &str| memchr::memmem::find(text, mark.as_bytes());
        while let Some((at, role, mark)) =
            BLANKS.iter().filter_map(|&(role, mark)| Some((place(&text, mark)?, role, mark))).min()
        {
            text.drain(at..at + mark.len());
            blanks.push((at, role));
        }
        Some(Self { text, blanks })
    }
}

/// An even sample of a file's rows, of about so many bytes at most.
fn sample(path: &Path, mut bytes: usize, random: &mut SmallRng) -> Result<Vec<Vec<u8>>> {
    let (mut rows, mut seen) = (Vec::new(), 0_usize);
    file::messages(path, &mut |row| {
        seen += 1;
        if bytes > 0 {
            bytes = bytes.saturating_sub(row.len() + size_of::<Template>());
            rows.push(row.to_vec());
        } else if let Some(kept) = rows.get_mut(random.random_range(0..seen)) {
            *kept = row.to_vec();
        }
        Ok(())
    })?;
    Ok(rows)
}

pub struct Resampler {
    pools: Vec<Vec<Template>>,
    /// Each model's name as JSON, and its pool.
    models: Vec<(String, usize)>,
    random: SmallRng,
    event: Vec<u8>,
}

impl Resampler {
    /// For one model or more. Their rows come from `file`, or else from each one's reference.
    pub fn new<'a>(models: &[&'a ModelConfig], file: Option<&'a Path>, seed: u64) -> Result<Self> {
        let source = |model: &'a ModelConfig| {
            let paths = [Role::Id, Role::Timestamp, Role::Model, Role::Label].map(|role| model.path_of(role));
            (file.unwrap_or(&model.reference), paths)
        };
        let sources: BTreeMap<_, _> = models.iter().map(|&model| (source(model), model)).collect();
        let (mut random, mut pools) = (SmallRng::seed_from_u64(seed), Vec::new());
        for (&(path, _), model) in &sources {
            let rows = sample(path, KEPT_BYTES / sources.len(), &mut random)
                .context("--resample needs rows, which a built profile lacks; a FILE takes the reference's place")?;
            let pool: Vec<_> =
                rows.into_iter().filter_map(|row| Template::cut(&row, model, models.len() > 1)).collect();
            ensure!(!pool.is_empty(), "{} holds no events", file::shown(path));
            pools.push(pool);
        }
        let named = |&model: &&'a ModelConfig| {
            (serde_json::Value::from(model.name.as_str()).to_string(), sources.range(..source(model)).count())
        };
        Ok(Self { pools, models: models.iter().map(named).collect(), random, event: Vec::new() })
    }

    pub fn event(&mut self, now: Millis) -> Result<&[u8]> {
        let (name, pool) = &self.models[self.random.random_range(0..self.models.len())];
        let pool = &self.pools[*pool];
        let (Template { text, blanks }, mut written) = (&pool[self.random.random_range(0..pool.len())], 0);
        self.event.clear();
        for &(at, role) in blanks {
            self.event.extend_from_slice(&text[std::mem::replace(&mut written, at)..at]);
            match role {
                Role::Id => write!(self.event, "\"{:032x}\"", self.random.random::<u128>()),
                Role::Timestamp => write!(self.event, "{now}"),
                _ => self.event.write_all(name.as_bytes()),
            }?;
        }
        self.event.extend_from_slice(&text[written..]);
        Ok(&self.event)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Value, json};

    use super::*;
    use crate::config::Task;

    fn model(name: &str, folder: &Path, rows: &str) -> ModelConfig {
        let reference = folder.join(format!("{name}.jsonl"));
        std::fs::write(&reference, rows).unwrap();
        ModelConfig { reference, ..ModelConfig::new(name, Task::Binary) }
    }

    fn events(models: &[&ModelConfig]) -> Vec<Value> {
        let mut resampler = Resampler::new(models, None, 0).unwrap();
        (0..100).map(|now| serde_json::from_slice(resampler.event(now).unwrap()).unwrap()).collect()
    }

    #[test]
    fn a_row_keeps_all_but_its_id_time_model_and_label() {
        let folder = tempfile::tempdir().unwrap();
        let row = r#" {"at": {"time": "2001-01-01"}, "x": "é\"", "model": "old", "label": 1, "id": 7}"#;
        let mut model = model("new", folder.path(), &format!("{{}}\n[1]\n{row}\n"));
        model.fields.insert(Role::Timestamp, "at.time".to_owned());
        let events = events(&[&model]);
        for (now, event) in events.iter().enumerate() {
            let expected = json!({"at": {"time": now}, "x": "é\"", "model": "new", "label": null, "id": event["id"]});
            assert_eq!(*event, expected);
        }
        assert_eq!(events.iter().filter_map(|event| event["id"].as_str()).collect::<BTreeSet<_>>().len(), 100);
    }

    #[test]
    fn models_that_share_a_topic_are_named_and_get_their_own_rows() {
        let folder = tempfile::tempdir().unwrap();
        let [b, a] = ["b", "a"].map(|name| model(name, folder.path(), &json!({"of": name}).to_string()));
        let events = events(&[&b, &a]);
        assert!(events.iter().all(|event| event["model"] == event["of"] && event["timestamp"].is_i64()));
        assert!(["a", "b"].iter().all(|name| events.iter().any(|event| event["model"] == *name)));
    }

    #[test]
    fn a_file_too_large_to_keep_is_sampled_from_end_to_end() {
        let folder = tempfile::tempdir().unwrap();
        let rows: String = (0..10_000).map(|row| format!("{{\"late\":{}}}\n", row / 5000)).collect();
        let path = model("m", folder.path(), &rows).reference;
        let kept = sample(&path, 20_000, &mut SmallRng::seed_from_u64(0)).unwrap();
        let late = kept.iter().filter(|row| row.contains(&b'1')).count() as f64 / kept.len() as f64;
        assert!(kept.len() < 1000 && (0.4..0.6).contains(&late), "{late} of {}", kept.len());
    }
}
