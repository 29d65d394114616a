//! Finds a classifier's classes, and their order.

use crate::config::{BadSetting, Role, Task};
use crate::input::{Input, Type, value};
use crate::limits;
use crate::profile::column::Source;
use crate::profile::reference::Reference;
use crate::profile::vocabulary::Vocabulary;
use crate::profile::{Recipe, sort_classes};

/// The classes in the order of the scores. Names the elements of a list of scores, so that events may send a map.
pub fn find(recipe: &Recipe, inputs: &mut [Input], reference: &Reference) -> Result<Vec<String>, BadSetting> {
    if !recipe.task.is_classifier() {
        return Ok(Vec::new());
    }
    let outcomes = [Role::Prediction, Role::Label].into_iter().flat_map(|role| {
        reference
            .batches
            .iter()
            .map(move |batch| (Source::Input.categories(batch, role.name()), &batch.times.values()[..]))
    });
    let mut seen = Vocabulary::fit(outcomes, false).names;
    sort_classes(&mut seen);
    if recipe.task == Task::Binary && seen.len() > 2 {
        let problem = format!("the reference has more than two classes ({}, …); use multiclass", seen[..3].join(", "));
        return Err(BadSetting::new("task", problem));
    }
    if recipe.task == Task::Binary && seen.iter().all(|class| class == "0" || class == "1") {
        seen = vec!["0".to_owned(), "1".to_owned()];
    }
    if recipe.task == Task::Binary && seen.len() == 2 && scores_favour(&seen[0], reference) {
        seen.reverse();
    }
    let canonical = |names: &Vec<String>| names.iter().map(|name| value::category(name).to_owned()).collect::<Vec<_>>();
    let given = recipe.classes.as_ref().map(canonical);
    if let Some(stranger) = given.as_ref().and_then(|given| seen.iter().find(|class| !given.contains(class))) {
        return Err(BadSetting::new("classes", format!("the reference also has the class `{stranger}`; add it")));
    }
    let score = inputs.iter_mut().find(|input| input.as_role() == Some(Role::Score));
    let Some(Input { kind: Type::Vector { width, keys }, .. }) = score else { return Ok(given.unwrap_or(seen)) };
    if *width > limits::CLASSES {
        return Err(BadSetting::new(
            "reference",
            format!("it scores {width} classes and the limit is {}", limits::CLASSES),
        ));
    }
    if recipe.task == Task::Binary && *width == 1 {
        return Ok(given.unwrap_or(seen));
    }
    if keys.is_empty() {
        let positions: Vec<String> = (0..*width).map(|position| position.to_string()).collect();
        let are_positions = seen.iter().all(|class| positions.contains(class));
        *keys = recipe.classes.clone().unwrap_or(if are_positions { positions } else { seen });
    }
    if keys.len() != *width {
        let problem = format!(
            "the reference has {width} scores a row and {} classes; list the classes in the scores' order",
            keys.len()
        );
        return Err(BadSetting::new("classes", problem));
    }
    Ok(canonical(keys))
}

/// Whether the rows of a class have the higher scores, which makes it the positive one whatever its name.
fn scores_favour(class: &str, reference: &Reference) -> bool {
    let mut sums = [(0.0, 0.0); 2];
    for batch in &reference.batches {
        let classes = batch.categories(Role::Prediction.name()).or(batch.categories(Role::Label.name()));
        let sides =
            classes.map(|classes| classes.map(|_, name| name.map(|name| usize::from(value::category(name) == class))));
        for (side, score) in sides.into_iter().flatten().zip(batch.numbers(Role::Score.name()).unwrap_or_default()) {
            side.filter(|_| score.is_finite())
                .into_iter()
                .for_each(|side| sums[side] = (sums[side].0 + score, sums[side].1 + 1.0));
        }
    }
    sums[1].0 * sums[0].1 > sums[0].0 * sums[1].1
}
