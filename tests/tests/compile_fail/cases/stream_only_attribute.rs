use cuda_launch::{LaunchConfig, SynchronizationPolicy};

fn main() {
    let _ = LaunchConfig::new(1, 1).synchronization_policy(SynchronizationPolicy::Spin);
}
