use cuda_launch::{Clusters, LaunchConfig};

fn main() {
    let _ = LaunchConfig::new(Clusters(4), 256);
}
