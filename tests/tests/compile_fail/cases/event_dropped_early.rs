use cuda_launch::{Context, LaunchConfig};

fn main() {
    let event = Context::primary(0).unwrap().event().unwrap();
    let config = LaunchConfig::new(1, 1).programmatic_event(&event);
    drop(event);
    println!("{config}");
}
