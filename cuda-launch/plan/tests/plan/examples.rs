//! Single graphs with known plans.

use cuda_launch_plan::*;

fn chain(count: usize) -> Vec<Link> {
    (1..count).map(|to| Link::full(to - 1, to)).collect()
}

fn plan(roles: &[Role], links: &[Link], touches: &[Vec<Touch>]) -> Result<Order, Cycle> {
    let touches = Vec::from_iter(touches.iter().map(|it| Some(&it[..])));
    Order::new(&Problem { roles, links, touches: &touches, kept: &[], lanes: MOST_LANES })
}

#[test]
fn a_cycle_is_an_error() {
    let links = [Link::full(0, 1), Link::full(1, 0)];
    assert_eq!(plan(&[Role::Kernel; 2], &links, &[vec![], vec![]]).err(), Some(Cycle));
}

#[test]
fn a_joint_between_two_kernels_does_not_cost_their_programmatic_edge() {
    let roles = [Role::WaitingKernel, Role::Joint, Role::Joint, Role::WaitingKernel];
    let order = plan(&roles, &chain(4), &vec![vec![Touch::write(0..8)]; 4]).unwrap();
    assert_eq!(order.links(), [Link { from: 0, to: 3, kind: EdgeKind::Programmatic }]);
}

#[test]
fn a_long_chain_of_temporaries_takes_two_slots() {
    const COUNT: usize = 100_000;
    let buffer = |at: usize| 8 * at as u64..8 * at as u64 + 8;
    let touches = (0..COUNT).map(|at| vec![Touch::read(buffer(at)), Touch::write(buffer(at + 1))]);
    let order = plan(&vec![Role::Kernel; COUNT], &chain(COUNT), &Vec::from_iter(touches)).unwrap();
    let all =
        Vec::from_iter((1..COUNT).map(|at| Temporary { bytes: 600, users: vec![at - 1, at] }));
    assert_eq!(Slots::new(&order, &all).capacities, [1024; 2]);
}

#[test]
fn a_slot_is_at_most_a_quarter_larger_than_a_large_buffer() {
    assert_eq!(
        [0, 513, (1 << 30) + 1, u64::MAX].map(Slots::capacity_for),
        [512, 1024, 5 << 28, u64::MAX]
    );
}
