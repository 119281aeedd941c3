use cuda_launch::{Context, LaunchConfig};

fn main() {
    let event = Context::primary(0).unwrap().timing_event().unwrap();
    let _ = LaunchConfig::new(1, 1).programmatic_event(&event);
}
