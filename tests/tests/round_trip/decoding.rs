//! Native values that this version does not know, and how configs print.

use crate::Subject;
use cuda_launch::*;
use pretty_assertions::assert_eq;

#[test]
fn an_unknown_id_keeps_its_number() {
    let native =
        sys::CUlaunchAttribute { id: sys::CUlaunchAttributeID(4711), ..Default::default() };
    assert!(matches!(
        <Attribute as Subject>::decode(&native),
        Err(Error::UnknownValue { number: 4711, .. })
    ));
    assert!(matches!(
        FunctionAttribute::decode(sys::CUfunction_attribute(4712), 0),
        Err(Error::UnknownValue { number: 4712, .. })
    ));
}

#[test]
fn an_unknown_enum_value_keeps_its_number() {
    let mut native = Attribute::MemSyncDomain(MemSyncDomain::Remote).encode();
    native.value.memSyncDomain = sys::CUlaunchMemSyncDomain(77);
    let error = <Attribute as Subject>::decode(&native).unwrap_err();
    assert_eq!(error.to_string(), "77 is no known MemSyncDomain; a newer cuda-launch may know it");
}

#[test]
fn a_null_event_does_not_decode() {
    let native = sys::CUlaunchAttribute {
        id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT,
        ..Default::default()
    };
    let error = <Attribute as Subject>::decode(&native).unwrap_err();
    assert_eq!(
        error.refusal(),
        Some(&Refusal::ValueNotAllowed { setting: "programmatic_event.event", value: "null" })
    );
}

#[test]
fn the_tables_list_each_id_once_in_order() {
    for table in [ATTRIBUTES, FUNCTION_ATTRIBUTES] {
        assert!(table.is_sorted_by(|a, b| a.id < b.id));
    }
}

#[test]
fn a_config_refuses_an_attribute_that_no_launch_takes() {
    let error = LaunchConfig::new(1, 1)
        .attribute(Attribute::SynchronizationPolicy(SynchronizationPolicy::Spin))
        .unwrap_err();
    assert_eq!(
        error.refusal(),
        Some(&Refusal::WrongScope { setting: "synchronization_policy", scope: Scope::Launch })
    );
}

#[test]
fn a_config_prints_only_what_is_set() {
    let config = LaunchConfig::new([4, 2], 256)
        .dynamic_shared_memory(1024)
        .priority(-2)
        .cluster_dimension(2);
    assert_eq!(
        config.to_string(),
        "grid [4, 2, 1], block [256, 1, 1], 1024 bytes of dynamic shared memory, cluster_dimension = [2, 1, 1], priority = Level(-2)"
    );
    assert_eq!(
        format!("{:?}", config.native_attributes()),
        "[CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION (4): 02 00 00 00 01 00 00 00 01 00 00 00, CU_LAUNCH_ATTRIBUTE_PRIORITY (8): fe ff ff ff]"
    );
    assert_eq!(
        format!("{:?}", LaunchConfig::new(1, 32).cooperative(true)),
        "LaunchConfig { grid: [1, 1, 1], block: [32, 1, 1], cooperative: true }"
    );
}
