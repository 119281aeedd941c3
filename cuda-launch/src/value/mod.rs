//! Plain data: dimensions, errors, handles, configs and attribute values. Nothing here calls CUDA.

pub(crate) mod address_map;
pub(crate) mod argument_kind;
pub(crate) mod attribute;
pub(crate) mod condition;
pub(crate) mod config;
pub(crate) mod decline;
pub(crate) mod dim;
pub(crate) mod driver_handle;
pub(crate) mod edge;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod handle;
pub(crate) mod launched;
pub(crate) mod limits;
pub(crate) mod native;
pub(crate) mod node;
pub(crate) mod plan_problem;
pub(crate) mod pointer;
pub(crate) mod refusal;
mod refusal_message;
pub(crate) mod rules;
pub(crate) mod scope;
pub(crate) mod serial;
#[cfg(feature = "serde")]
pub(crate) mod settings;
pub(crate) mod target;
pub(crate) mod tensor_layout;
pub(crate) mod transfer;
pub(crate) mod vocabulary;

// The spec chooses these names and numbers, and one form of code serves every C type.
#[allow(
    unused_imports,
    clippy::approx_constant,
    clippy::enum_variant_names,
    clippy::needless_lifetimes,
    clippy::needless_question_mark,
    clippy::should_implement_trait,
    clippy::unnecessary_cast,
    clippy::useless_conversion,
    clippy::wrong_self_convention
)]
pub(crate) mod generated {
    pub mod attributes;
    pub mod codecs;
    pub mod config;
    mod relations;
    mod setters;
    #[cfg(feature = "serde")]
    mod settings;
    pub mod values;
}
