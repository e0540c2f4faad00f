//! The supervisor, with children that have no GPU and misbehave in ways that a real one seldom does.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, hint, thread};

use despina_renderer::{
    Capset, CapsetId, Completion, Context, ContextId, Error, Outcome, Renderer, ResourceId,
    Storage, Timeline,
};
use despina_supervisor::{Launcher, Parent, Restart, Service, Supervisor};
use despina_wire::gpu::ResourceCreateBlob;

/// In a child, names a file. While that exists, the child refuses to start.
const REFUSAL: &str = "DESPINA_TEST_REFUSAL";

// The commands of the test's renderer.
const NOTHING: u32 = 0;
const GROW: u32 = 1;
const BABBLE: u32 = 2;
const EXIT: u32 = 3;

struct Misbehaving;

impl Renderer for Misbehaving {
    fn capset(&self) -> Capset {
        Capset {
            id: CapsetId::VENUS,
            version: 0,
            data: Vec::new(),
        }
    }

    fn create_context(&mut self, _: ContextId) -> Result<Box<dyn Context>, Error> {
        Ok(Box::new(Self))
    }
}

impl Context for Misbehaving {
    fn create_blob(&mut self, _: &ResourceCreateBlob) -> Result<Storage, Error> {
        Err(Error::Refused("it has no blobs"))
    }

    fn attach(&mut self, _: ResourceId, _: Storage) {}

    fn detach(&mut self, _: ResourceId) {}

    fn submit(&mut self, commands: Vec<u32>, _: Option<Timeline>, done: Completion) {
        match commands[0] {
            GROW => std::mem::forget(hint::black_box(vec![1_u8; 1100 << 20])),
            BABBLE => {
                let socket = io::stdin().as_fd().try_clone_to_owned().unwrap();
                fs::File::from(socket).write_all(&[0x7f; 100]).unwrap();
            }
            EXIT => std::process::exit(7),
            _ => return,
        }
        std::mem::forget(done);
    }
}

/// In the test's own process, starts the same test again as a child. There, this never returns.
fn start(restart: Restart) -> (Supervisor, tempfile::TempDir) {
    if let Some(refusal) = env::var_os(REFUSAL) {
        let parent = Parent::find().unwrap();
        if fs::exists(refusal).unwrap() {
            parent.refuse("it is told to refuse".to_owned());
        } else {
            let mut service = Service::default();
            service.renderers.push(Box::new(Misbehaving));
            service.memory_limit = Some(1 << 20);
            parent.serve(service).unwrap();
        }
        std::process::exit(0);
    }

    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]);
    command.env(REFUSAL, folder.path().join("refusal"));
    let supervisor = Supervisor::start(Launcher::new(command).unwrap(), restart).unwrap();
    (supervisor, folder)
}

/// Runs a command in a new context.
fn run(supervisor: &Supervisor, command: u32) -> Outcome {
    let (sender, outcome) = mpsc::channel();
    let mut context = supervisor.renderers()[0]
        .create_context(ContextId(1))
        .unwrap();
    let done = Completion::new(move |outcome| sender.send(outcome).unwrap());
    context.submit(vec![command], None, done);
    outcome.recv_timeout(Duration::from_secs(120)).unwrap()
}

#[test]
fn a_child_that_outgrows_its_memory_or_sends_nonsense_is_replaced() {
    let (supervisor, _folder) = start(Restart::Always);
    for (command, cause) in [(GROW, "has grown to 1"), (BABBLE, "cannot be talked to")] {
        assert_eq!(run(&supervisor, command), Outcome::Failed);
        let failure = supervisor.last_failure().unwrap();
        assert!(failure.contains(cause), "{failure}");
        assert_eq!(run(&supervisor, NOTHING), Outcome::Done);
    }
    assert_eq!(supervisor.recoveries(), 2);
}

#[test]
fn requests_fail_while_no_child_can_start_and_work_again_once_one_can() {
    let (supervisor, folder) = start(Restart::Always);
    let refusal = folder.path().join("refusal");
    fs::write(&refusal, "").unwrap();
    assert_eq!(run(&supervisor, EXIT), Outcome::Failed);
    for _ in 0..3 {
        assert_eq!(run(&supervisor, NOTHING), Outcome::Failed);
    }

    fs::remove_file(refusal).unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while run(&supervisor, NOTHING) == Outcome::Failed {
        assert!(Instant::now() < deadline);
        thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(supervisor.recoveries(), 1);
}

#[test]
fn without_restarts_the_first_failure_is_the_last() {
    let (supervisor, _folder) = start(Restart::Never);
    assert_eq!(run(&supervisor, EXIT), Outcome::Failed);
    assert!(
        supervisor
            .last_failure()
            .unwrap()
            .contains("exit status: 7")
    );
    assert_eq!(run(&supervisor, NOTHING), Outcome::Failed);
    assert_eq!(
        (supervisor.recoveries(), supervisor.process_id()),
        (0, None)
    );
}
