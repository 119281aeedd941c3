//! The promise: a new attribute is one spec entry, then `cargo xtask gen`, and no other edit.

use crate::nested::Nested;
use crate::support::invented::Invented;
use crate::support::{self, assert_mentions};

#[test]
fn a_new_attribute_takes_one_entry_and_no_other_edit() {
    let copy = Nested::checkout();
    let (flag, enumeration, with_event) = (0, 1, 2);
    copy.add(&[flag, enumeration, with_event].map(Invented::typical));
    copy.generate();

    let results = copy.cargo("test -p cuda-launch-tests --test round_trip");
    let gpu_tests = copy.cargo("test -p cuda-launch-tests --test gpu made_up");
    let stand_in = copy.cargo("test -p cuda-launch-tests --test stand_in attributes::");
    assert_mentions(&stand_in, "every_value_reaches_the_driver_in_every_scope ... ok");
    let files = support::contents(&copy.project.root);
    let reference = String::from_utf8_lossy(&files[std::path::Path::new("docs/attributes.md")]);
    for number in [flag, enumeration, with_event] {
        let module = format!("cu_launch_attribute_made_up_{number}");
        for test in ["round_trips", "agrees_with_c", "is_kept_by_a_config"] {
            assert_mentions(&results, &format!("{module}::{test} ... ok"));
        }
        for test in ["on_a_launch", "on_a_stream", "on_a_node"] {
            assert_mentions(&gpu_tests, &format!("{module}::{test} ... ignored"));
        }
        assert_mentions(&reference, &format!("### `made_up_{number}`"));
    }
    assert_mentions(&results, &format!("made_up_{with_event}::refuses_invalid_values ... ok"));
}
