//! Everything that the stand-in remembers.

use crate::addresses::{Addresses, Kind};
use crate::calls::current_context;
use crate::capture::Capture;
use crate::entry::this_thread;
use crate::model::Crowding;
use crate::ptx::Kernel;
use crate::queue::{Mark, NO_CONTEXT, Pending, Waiting};
use crate::rules::Call;
use cuda_launch_sys::*;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};

pub type Outcome<T = ()> = Result<T, CUresult>;

/// Attribute values by id.
pub type Attributes = BTreeMap<u32, [u8; size_of::<CUlaunchAttributeValue>()]>;

/// What the stand-in poses as.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The driver's CUDA version.
    pub version: Version,
    /// How many GPUs there are.
    pub devices: i32,
    /// Their compute capability.
    pub compute_capability: Version,
    /// How many SMs each has.
    pub sms: u32,
}

impl Default for Machine {
    fn default() -> Self {
        // Not the SM count of any real Hopper, so that a constant for one shows.
        Self {
            version: Version::from_cuda_number(CUDA_VERSION),
            devices: 1,
            compute_capability: Version::new(9, 0),
            sms: 46,
        }
    }
}

/// A kernel launch as the driver received it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// The function's handle.
    pub function: usize,
    /// The stream's handle.
    pub stream: usize,
    /// The green context that it runs in, as a `CUcontext`, or zero.
    pub green: usize,
    /// The grid.
    pub grid: [u32; 3],
    /// The block.
    pub block: [u32; 3],
    /// The bytes of dynamic shared memory.
    pub shared_memory: u32,
    /// Each attribute's bytes, by id.
    pub attributes: Attributes,
    /// Each argument's bytes.
    pub arguments: Vec<Vec<u8>>,
}

pub struct Function {
    pub module: usize,
    pub context: usize,
    pub kernel: Kernel,
    pub attributes: BTreeMap<u32, i32>,
}

/// The nodes that the next captured work depends on, each with the kind of its edge.
pub type Frontier = Vec<(usize, CUgraphEdgeData)>;

pub struct Context {
    pub device: CUdevice,
    pub references: usize,
    pub id: u64,
    pub flags: u32,
    pub fault: Option<CUresult>,
}

pub struct Green {
    pub device: CUdevice,
    pub id: u64,
    pub sms: std::ops::Range<u32>,
}

pub struct Module {
    pub context: usize,
    /// Whether the library loaded it for itself, to go with the context.
    pub is_helper: bool,
    pub text: String,
    /// The addresses of the variables that have been asked for, by name.
    pub variables: BTreeMap<String, u64>,
}

pub struct Allocation {
    pub context: usize,
    pub bytes: Vec<u8>,
    /// Whether it goes as soon as a stream gets to its release.
    pub is_pooled: bool,
    /// No other allocation ever has it.
    pub id: u64,
}

impl Allocation {
    pub fn new(context: usize, len: usize, is_pooled: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { context, bytes: vec![0xcd; len], is_pooled, id: NEXT_ID.fetch_add(1, Relaxed) }
    }
}

/// Pinned host memory.
pub struct Pinned {
    pub context: usize,
    pub words: Vec<u128>,
}

#[derive(Default)]
pub struct Stream {
    pub context: usize,
    /// Its green context, or zero.
    pub green: usize,
    pub flags: u32,
    /// The serial number of its queue of work.
    pub queue: usize,
    pub attributes: Attributes,
    /// The graph that it is being captured into.
    pub capture: Option<usize>,
    pub frontier: Frontier,
    /// The frontier's nodes and edges, as the arrays that a query lends out.
    pub lent: (Vec<usize>, Vec<CUgraphEdgeData>),
    /// The allocations that its next synchronization frees.
    pub freeing: Vec<u64>,
}

pub struct Event {
    pub context: usize,
    pub flags: u32,
    pub recorded: Recorded,
}

/// Where an event was last recorded.
#[derive(Clone)]
pub enum Recorded {
    Never,
    After(Vec<Mark>),
    InCapture(usize, Frontier),
    InEndedCapture,
}

impl Event {
    pub fn capture(&self) -> Option<usize> {
        match self.recorded {
            Recorded::InCapture(graph, _) => Some(graph),
            _ => None,
        }
    }
}

/// One end of a copy.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Device(u64),
    Host(usize),
}

#[derive(Clone)]
pub enum Work {
    Kernel(Launch),
    Host(unsafe extern "C" fn(*mut c_void), usize),
    Copy {
        to: End,
        from: End,
        len: usize,
    },
    Fill(CUDA_MEMSET_NODE_PARAMS),
    Record(usize),
    Wait(usize),
    Empty,
    /// The graph is the node's own.
    Child(usize),
    /// So are the bodies. With no kernel to change the condition, a loop runs once at most.
    Conditional {
        condition: u64,
        kind: CUgraphConditionalNodeType,
        bodies: Vec<usize>,
    },
    /// A graph's own allocation, with its address and length.
    Allocate(u64, usize),
    Free(u64),
}

#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: BTreeMap<usize, Work>,
    pub edges: Vec<(usize, usize, CUgraphEdgeData)>,
    pub objects: Vec<usize>,
    /// For a clone, the node that each of the original's became.
    pub twins: BTreeMap<usize, usize>,
    /// A serial number that it shares with its relatives.
    pub family: usize,
    /// For a body, the outermost graph.
    pub outermost: Option<usize>,
    /// The initial value of each condition, whose handles count from 1.
    pub conditions: Vec<u32>,
    /// For an instance, the flags that it was made with, its graph, and the nodes that are switched off.
    pub flags: u64,
    pub made_from: Option<usize>,
    pub disabled: BTreeSet<usize>,
    /// For an instance, the graph that it was made or last updated from.
    pub allocates_for: Option<usize>,
}

pub struct UserObject {
    pub references: u32,
    pub destroy: unsafe extern "C" fn(*mut c_void),
    pub data: usize,
}

pub type Hook = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct State {
    // What a test has asked for.
    pub machine: Machine,
    pub lacking: Vec<&'static str>,
    pub refused_on_nodes: Vec<CUlaunchAttributeID>,
    /// Each node and attribute that has been set on it.
    pub node_settings: Vec<(usize, CUlaunchAttributeID)>,
    /// Values that replace the model's, by id.
    pub device_attributes: BTreeMap<u32, i32>,
    pub crowding: Crowding,
    pub hook: Option<(&'static str, Hook)>,
    pub yields: bool,
    pub frees_at_once: bool,

    // What a test can read.
    pub launches: Vec<Launch>,
    pub violations: Vec<String>,
    pub lost_captures: Vec<&'static str>,

    // Calls and work in progress.
    pub in_flight: BTreeMap<usize, Call>,
    /// Set by the work of a call that blocks.
    pub waiting: Option<Waiting>,
    /// A context for each call that is stalling it.
    pub stalled: Vec<usize>,
    pub pending: Pending,
    pub captures: BTreeMap<usize, Capture>,

    // The driver's objects.
    pub addresses: Addresses,
    pub last_serial: usize,
    pub contexts: BTreeMap<usize, Context>,
    /// By their handles as contexts.
    pub greens: BTreeMap<usize, Green>,
    pub limits: BTreeMap<u32, usize>,
    pub modules: BTreeMap<usize, Module>,
    pub functions: BTreeMap<usize, Function>,
    pub streams: BTreeMap<usize, Stream>,
    /// Keys of `streams`, by context and thread. The legacy stream has no thread.
    pub default_streams: BTreeMap<(usize, Option<usize>), usize>,
    pub events: BTreeMap<usize, Event>,
    pub memory: BTreeMap<u64, Allocation>,
    pub pinned: BTreeMap<usize, Pinned>,
    /// Graphs and their instances.
    pub graphs: BTreeMap<usize, Graph>,
    /// The graph of each node. An instance borrows its graph's nodes.
    pub node_owners: BTreeMap<usize, usize>,
    /// For each captured node, the green context of its stream, or zero.
    pub captured_in: BTreeMap<usize, usize>,
    pub objects: BTreeMap<usize, UserObject>,
    /// For each node, the array of arguments that a query lent out.
    pub lent_arguments: BTreeMap<usize, Vec<usize>>,
}

pub type Locked = MutexGuard<'static, State>;

/// Notified when work is done, a context faults or a stall ends.
pub static CHANGED: Condvar = Condvar::new();

pub fn state() -> Locked {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn wait_while(locked: Locked, holds: impl Fn(&State) -> bool) -> Locked {
    CHANGED.wait_while(locked, |state| holds(state)).unwrap_or_else(PoisonError::into_inner)
}

/// Stands for a handle that the stand-in does not know, which [`State::violations`] then lists.
pub const STALE: CUresult = CUresult(0xdead);

pub fn find<T, H>(table: &mut BTreeMap<usize, T>, handle: *mut H) -> Outcome<&mut T> {
    table.get_mut(&handle.addr()).ok_or(STALE)
}

pub fn require(holds: bool, otherwise: CUresult) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub fn handle<H>(number: usize) -> *mut H {
    std::ptr::without_provenance_mut(number)
}

impl State {
    /// A number that is never given twice.
    pub fn new_serial(&mut self) -> usize {
        self.last_serial += 1;
        self.last_serial
    }

    /// Lists a violation once. It is printed too, for a test that then hangs or fails otherwise.
    pub fn report(&mut self, violation: String) {
        if !self.violations.contains(&violation) {
            eprintln!("violation: {violation}");
            self.violations.push(violation);
        }
    }

    pub fn live_objects(&self) -> usize {
        self.contexts.values().map(|context| context.references.max(1)).sum::<usize>()
            + (self.streams.len() - self.default_streams.len())
            + self.modules.values().filter(|module| !module.is_helper).count()
            + self.events.len()
            + self.memory.len()
            + self.pinned.len()
            + self.graphs.len()
            + self.objects.len()
    }

    /// The thread's context, which must be alive. For a green one, it is the primary context.
    pub fn current(&self) -> Outcome<usize> {
        let context = self.undivided(current_context()?);
        require(self.contexts.contains_key(&context), STALE).map(|()| context)
    }

    /// Fails with the context's fault, if it has one.
    pub fn health(&self, context: usize) -> Outcome {
        self.contexts.get(&context).and_then(|context| context.fault).map_or(Ok(()), Err)
    }

    pub fn add_stream(&mut self, context: usize, flags: u32) -> usize {
        let (key, queue) = (self.addresses.take(Kind::Stream), self.new_serial());
        let (context, green) = (self.undivided(context), self.green(context));
        self.streams.insert(key, Stream { context, green, flags, queue, ..Stream::default() });
        key
    }

    /// Where `streams` has this stream. A default stream is made on first use.
    pub fn stream_key(&mut self, raw: CUstream) -> Outcome<usize> {
        if raw > CU_STREAM_PER_THREAD {
            return find(&mut self.streams, raw).map(|_| raw.addr());
        }
        let owner = (
            self.current().and(current_context())?,
            (raw == CU_STREAM_PER_THREAD).then(this_thread),
        );
        if !self.default_streams.contains_key(&owner) {
            let key = self.add_stream(owner.0, 0);
            self.default_streams.insert(owner, key);
        }
        Ok(self.default_streams[&owner])
    }

    pub fn stream(&mut self, raw: CUstream) -> Outcome<&mut Stream> {
        let key = self.stream_key(raw)?;
        self.streams.get_mut(&key).ok_or(STALE)
    }

    pub fn retain(&mut self, objects: &[usize]) -> Outcome {
        for object in objects {
            self.objects.get_mut(object).ok_or(STALE)?.references += 1;
        }
        Ok(())
    }

    pub fn release(&mut self, object: usize) -> Outcome {
        let held = self.objects.get_mut(&object).ok_or(STALE)?;
        held.references -= 1;
        if let UserObject { references: 0, destroy, data } = *held {
            self.objects.remove(&object);
            // SAFETY: the contract of `cuUserObjectCreate`.
            self.call_back(NO_CONTEXT, None, move |_| unsafe {
                destroy(std::ptr::with_exposed_provenance_mut(data))
            });
        }
        Ok(())
    }
}
