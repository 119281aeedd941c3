//! The bindings and the table of driver functions, as the templates see them.

use super::syntax;
use crate::bindings::Bindings;
use crate::model::attribute::{Model, Pin};
use serde::Serialize;

#[derive(Serialize)]
pub struct Sys {
    version: String,
    pin: [String; 3],
    bindings: String,
    results: Vec<String>,
    functions: Vec<Function>,
}

#[derive(Serialize)]
struct Function {
    name: String,
    since: String,
    since_code: String,
    parameters: String,
    types: String,
    arguments: String,
}

pub fn of(model: &Model, bindings: &Bindings) -> Sys {
    let function = |(name, since): &(String, _)| {
        let signature = bindings.signatures.get(name)?;
        let list = |write: fn(&(String, String)) -> String| {
            Vec::from_iter(signature.parameters.iter().map(write)).join(", ")
        };
        Some(Function {
            name: name.clone(),
            since_code: syntax::version(*since),
            since: since.to_string(),
            parameters: list(|(name, ty)| format!("{name}: {ty}")),
            types: signature.types(),
            arguments: list(|(name, _)| name.clone()),
        })
    };
    let Pin { wheel, sha256 } = &model.pin;
    Sys {
        version: model.version.to_string(),
        pin: [&wheel.package, &wheel.version, sha256].map(|part| format!("{part:?}")),
        bindings: bindings.text.clone(),
        results: model.results.clone(),
        functions: model.functions.iter().filter_map(function).collect(),
    }
}
