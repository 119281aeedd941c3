//! The generator as a library: from specs and headers to files, errors, drafts and audits.

#[path = "../support/mod.rs"]
mod support;

mod arbitrary;
mod audit;
mod choices;
mod compatibility;
mod downloads;
mod errors;
mod headers;
mod history;
mod manual;
mod nested;
mod novelties;
mod output;
mod promise;
mod properties;
mod saved_forms;
mod schema;
mod snapshots;
mod text;
mod upgrade;
