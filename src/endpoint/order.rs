//! The order of an endpoint's scores, which need not be that of the model's classes.

use crate::config::{BadSetting, EndpointConfig, Task};
use crate::input::value::category;
use crate::profile::sort_classes;

/// For each of the model's classes, its place among the endpoint's scores.
#[derive(Default)]
pub struct ScoreOrder(Vec<usize>);

impl ScoreOrder {
    pub fn new(config: &EndpointConfig, task: Task, classes: &[String]) -> Result<Self, BadSetting> {
        let mut served = config.classes.clone().unwrap_or_else(|| classes.to_vec());
        // A binary model's classes end with the positive one, of which a server knows nothing.
        if config.classes.is_none() && task == Task::Binary {
            sort_classes(&mut served);
        }
        let place = |class: &String| served.iter().position(|own| category(own) == category(class));
        let places = classes.iter().map(place).collect::<Option<Vec<_>>>().filter(|all| all.len() == served.len());
        places.map(Self).ok_or_else(|| BadSetting::new("classes", format!("list each once: {}", classes.join(", "))))
    }

    /// Scores that are not one for each class stay as they are.
    pub fn arrange(&self, scores: &[f64]) -> Vec<f64> {
        if scores.len() == self.0.len() { self.0.iter().map(|&place| scores[place]).collect() } else { scores.to_vec() }
    }
}
