//! The hand-written names that generated code uses.

// Not every spec needs every name.
#![allow(unused_imports)]

pub(crate) use super::address_map::mix;
pub(crate) use super::attribute::AttributeInfo;
pub(crate) use super::dim::Dim3;
pub(crate) use super::driver_handle::DriverHandle;
pub(crate) use super::edge::EdgeKind;
pub(crate) use super::error::Result;
pub(crate) use super::event::{AsEvent, AsUntimedEvent, BorrowedEvent};
pub(crate) use super::pointer::DevicePointer;
pub(crate) use super::rules;
pub(crate) use super::scope::Scope;
pub(crate) use super::target::Target;
pub(crate) use cuda_launch_sys::{self as sys, Version};
