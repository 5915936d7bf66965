//! The statements of a script.

use super::cursor::{Parsed, Parser};
use super::parameters::Expanded;
use super::refusal;
use super::same_key;
use super::tokens::{Kind, tokenize};
use super::tree::{CreateHeader, Insert, Name, Statement};
use crate::settings::{ConfigError, Setting};
use crate::sql::Script;

pub const DEFAULT_PATH: [&str; 2] = ["default_catalog", "default_database"];

pub fn parse(text: &Expanded) -> Parsed<Script> {
    let mut parser = Parser::new(tokenize(text)?);
    let mut script = Script::default();
    let mut open_set = None;
    while parser.peek().kind != Kind::End {
        let start = parser.here();
        // A job's INSERTs always run together, so a statement set only has to be closed.
        if open_set.is_none()
            && parser
                .eat_any(&["BEGIN STATEMENT SET", "EXECUTE STATEMENT SET BEGIN"])
                .is_some()
        {
            open_set = Some(parser.since(&start));
            continue;
        } else if open_set.is_some() && parser.eat("END") {
            open_set = None;
        } else if !parser.sees(";") {
            parser.statement(&mut script)?;
        }
        if !parser.eat(";") && parser.peek().kind != Kind::End {
            return Err(parser.expected("`;`"));
        }
    }
    match open_set {
        Some(span) => Err(ConfigError::new("this statement set is not closed")
            .help("add `END;`")
            .at(span)),
        None => Ok(Script {
            no_effect: parser.no_effect,
            ..script
        }),
    }
}

impl Parser {
    fn statement(&mut self, script: &mut Script) -> Parsed<()> {
        if self.eat("SET") {
            self.set(script)?;
        } else if self.eat("RESET") {
            self.reset(script)?;
        } else if self.eat("CREATE") {
            script.statements.push(self.create()?);
        } else if self.eat("DROP") {
            script.statements.push(self.drop()?);
        } else if self.sees("INSERT") || self.sees("EXECUTE INSERT") {
            script.statements.push(Statement::Insert(self.insert()?));
        } else if self.sees_query() {
            script.statements.push(Statement::Select(self.query()?));
        } else if self.eat("USE") {
            self.use_default()?;
        } else if let Some(phrase) = self.eat_any(&[
            "ADD JAR",
            "ADD FILE",
            "REMOVE JAR",
            "SHOW",
            "DESCRIBE",
            "DESC",
        ]) {
            self.no_effect.push(format!("the statement {phrase}"));
            // Stopping at a word that starts a statement keeps a missing `;` from swallowing it.
            let is_end = |this: &Self| {
                [";", "INSERT", "SELECT", "SET"]
                    .iter()
                    .any(|word| this.sees(word))
            };
            while self.peek().kind != Kind::End && !is_end(self) {
                self.take();
            }
        } else {
            self.refuse(&["ALTER"], &refusal::ALTERATION)?;
            self.refuse(&["EXPLAIN", "COMPILE", "EXECUTE PLAN"], &refusal::EXPLAIN)?;
            self.refuse(
                &["UPDATE", "DELETE", "TRUNCATE", "MERGE", "UPSERT", "REPLACE"],
                &refusal::REWRITING,
            )?;
            self.refuse(&["LOAD MODULE", "UNLOAD MODULE", "CALL"], &refusal::JAVA)?;
            let known = ["CREATE", "INSERT", "SELECT", "SET", "DROP"];
            return Err(self
                .expected("a statement")
                .suggest(&self.peek().text, known));
        }
        Ok(())
    }

    fn set(&mut self, script: &mut Script) -> Parsed<()> {
        let setting = self.setting()?;
        if would_move_a_query(&setting, script) {
            return Err(setting
                .error("a job has one time zone")
                .help("set it before the first INSERT"));
        }
        script.settings.push(setting);
        Ok(())
    }

    fn reset(&mut self, script: &mut Script) -> Parsed<()> {
        let key = (self.peek().kind == Kind::Text).then(|| self.take().text);
        let is_reset =
            |setting: &Setting| key.as_ref().is_none_or(|key| same_key(key, &setting.key));
        for setting in &script.settings {
            if is_reset(setting) && would_move_a_query(setting, script) {
                return Err(setting
                    .error(
                        "a job has one time zone, and a RESET after an INSERT takes this one back",
                    )
                    .help("remove the RESET"));
            }
        }
        script.settings.retain(|setting| !is_reset(setting));
        Ok(())
    }

    fn use_default(&mut self) -> Parsed<()> {
        self.refuse(&["MODULES"], &refusal::JAVA)?;
        self.eat("CATALOG");
        let path = self.path()?;
        let other = path.iter().find(|name| {
            !DEFAULT_PATH
                .iter()
                .any(|part| name.text.eq_ignore_ascii_case(part))
        });
        other.map_or(Ok(()), |name| {
            Err(refusal::CATALOG.of(&format!("USE {}", name.text), name.span.clone()))
        })
    }

    /// Reads up to TABLE or VIEW. Returns that word, and whether it is temporary.
    fn object(&mut self) -> Parsed<(&'static str, bool)> {
        let temporary = self.eat("TEMPORARY");
        let functions = [
            "FUNCTION",
            "SYSTEM FUNCTION",
            "SCALAR FUNCTION",
            "TABLE FUNCTION",
            "AGGREGATE FUNCTION",
        ];
        self.refuse(&functions, &refusal::JAVA)?;
        self.refuse(&["CATALOG", "DATABASE"], &refusal::CATALOG)?;
        self.refuse(&["OR REPLACE"], &refusal::ALTERATION)?;
        Ok((self.expect_any(&["TABLE", "VIEW"])?, temporary))
    }

    fn create(&mut self) -> Parsed<Statement> {
        let (object, temporary) = self.object()?;
        let header = CreateHeader {
            temporary,
            if_not_exists: self.eat("IF NOT EXISTS"),
            name: self.table_name()?,
        };
        if object == "TABLE" {
            let definition = self.table_definition(&header.name)?;
            return Ok(Statement::CreateTable(header, Box::new(definition)));
        }
        let columns = self.names()?;
        self.comment()?;
        self.expect("AS")?;
        Ok(Statement::CreateView(header, columns, self.query()?))
    }

    fn drop(&mut self) -> Parsed<Statement> {
        self.object()?;
        Ok(Statement::Drop {
            if_exists: self.eat("IF EXISTS"),
            name: self.table_name()?,
        })
    }

    fn insert(&mut self) -> Parsed<Insert> {
        self.eat("EXECUTE");
        self.refuse(&["INSERT OVERWRITE"], &refusal::REWRITING)?;
        self.expect("INSERT INTO")?;
        let table = self.table_name()?;
        let options = self.table_hints()?;
        self.refuse(&["PARTITION"], &refusal::LAYOUT)?;
        let columns = if self.sees_query() {
            Vec::new()
        } else {
            self.names()?
        };
        Ok(Insert {
            table,
            options,
            columns,
            query: self.query()?,
        })
    }

    /// Names with dots between. It stops before `.*`.
    pub fn path(&mut self) -> Parsed<Vec<Name>> {
        let mut path = vec![self.name()?];
        while !self.sees(". *") && self.eat(".") {
            path.push(self.any_name()?);
        }
        Ok(path)
    }

    /// A table's name, which may follow those of the default catalog and database.
    pub fn table_name(&mut self) -> Parsed<Name> {
        let start = self.here();
        let mut path = self.path()?;
        let name = path.remove(path.len() - 1);
        let prefix: Vec<_> = path.iter().map(|part| part.text.to_lowercase()).collect();
        if prefix != DEFAULT_PATH[DEFAULT_PATH.len().saturating_sub(prefix.len())..] {
            return Err(refusal::CATALOG.of(&prefix.join("."), self.since(&start)));
        }
        Ok(name)
    }
}

/// Whether changing this setting now would put an earlier query into another time zone than Flink runs it in.
fn would_move_a_query(setting: &Setting, script: &Script) -> bool {
    let is_query =
        |statement: &Statement| matches!(statement, Statement::Insert(_) | Statement::Select(_));
    same_key(&setting.key, "table.local-time-zone") && script.statements.iter().any(is_query)
}
