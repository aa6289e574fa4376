//! Filling a [`Payload`] from the bytes of one JSON object.

use smallvec::SmallVec;

use super::{
    fact::{Fact, Sign},
    paths::Node,
    payload::Payload,
};
use crate::json::{JsonValue, ObjectParser, Visitor};

/// The most bytes of a key, a word or a model's name that are kept.
const LONGEST_WORD: usize = 256;

/// More objects and arrays than the deepest path goes through.
const MAX_LEVELS: usize = 10;

#[derive(Debug)]
pub(super) struct Scanner {
    parser: ObjectParser,
    walk: Walk,
}

impl Scanner {
    pub(super) fn new() -> Self {
        let walk =
            Walk { node: Node::root(), enclosing: SmallVec::new(), payload: Payload::default() };
        Self { parser: ObjectParser::new(LONGEST_WORD), walk }
    }

    /// Reads more of the object, and returns the bytes that follow its end.
    pub(super) fn read<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        self.parser.read(bytes, &mut self.walk)
    }

    /// What the object says, once all of it has been read.
    pub(super) fn payload(&mut self) -> Option<&mut Payload> {
        self.parser.has_closed().then_some(&mut self.walk.payload)
    }

    /// Gets ready for another object.
    pub(super) fn restart(&mut self) {
        self.parser.restart();
        self.walk.enclosing.clear();
        self.walk.payload.clear();
    }
}

/// Follows the parser through the tree of paths.
#[derive(Debug)]
struct Walk {
    /// The path of the value that is being read. An array's items have the array's path.
    node: &'static Node,
    enclosing: SmallVec<[&'static Node; MAX_LEVELS]>,
    payload: Payload,
}

impl Visitor for Walk {
    fn longest_key(&self) -> usize {
        LONGEST_WORD
    }

    fn select(&mut self, key: &[u8]) -> bool {
        let parent = self.enclosing.last().copied().unwrap_or_else(Node::root);
        // The parent has turned out not to be empty.
        for fact in &parent.facts {
            if let Fact::Shows(sign) = fact {
                self.payload.note(*sign);
            }
        }
        let Some(node) = parent.member(key) else { return false };
        if node.facts.iter().any(|fact| matches!(fact, Fact::Known)) {
            self.payload.note(Sign::Known);
        }
        self.node = node;
        true
    }

    fn enter(&mut self) -> bool {
        let enters = self.enclosing.len() < MAX_LEVELS && self.node.is_worth_entering();
        if enters {
            self.enclosing.push(self.node);
        }
        enters
    }

    fn leave(&mut self) {
        self.node = self.enclosing.pop().unwrap_or_else(Node::root);
        if self.node.facts.iter().any(|fact| matches!(fact, Fact::Step)) {
            self.payload.end_step();
        }
    }

    fn visit(&mut self, value: JsonValue<'_>) {
        for fact in &self.node.facts {
            self.payload.read(*fact, value);
        }
    }
}
