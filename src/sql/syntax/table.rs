//! What follows the name in CREATE TABLE.

use super::cursor::{Parsed, Parser};
use super::refusal;
use super::tree::{ColumnDefinition, Feature, Like, Merge, Name, Schema, TableDefinition};
use crate::schema::Column;
use crate::settings::ConfigError;

impl Parser {
    pub fn table_definition(&mut self, table: &Name) -> Parsed<TableDefinition> {
        let mut definition = TableDefinition::default();
        if self.sees("(") {
            self.parenthesized(|this| this.table_element(table, &mut definition.schema))?;
        }
        definition.comment = self.comment()?;
        self.refuse(&["PARTITIONED BY", "DISTRIBUTED"], &refusal::LAYOUT)?;
        if self.eat("WITH") {
            definition.schema.options = self.parenthesized(Self::setting)?;
        }
        if self.eat("LIKE") {
            definition.like = Some(self.like()?);
        } else if definition.schema.columns.is_empty() && self.eat("AS") {
            definition.query = Some(self.query()?);
        }
        Ok(definition)
    }

    fn table_element(&mut self, table: &Name, schema: &mut Schema) -> Parsed<()> {
        self.refuse(&["PERIOD FOR SYSTEM_TIME"], &refusal::OLD_DIALECT)?;
        if self.eat("WATERMARK FOR") {
            let column = self.any_name()?;
            self.expect("AS")?;
            self.term()?;
            self.no_effect.push(format!(
                "table `{}`: WATERMARK FOR `{}`",
                table.text, column.text
            ));
            schema.watermark = Some(column);
        } else if self.sees("CONSTRAINT") || self.sees("PRIMARY KEY") || self.sees("UNIQUE (") {
            self.primary_key(None, schema)?;
        } else {
            let column = self.column(schema)?;
            schema.columns.push(column);
        }
        Ok(())
    }

    /// A constraint of the table, or of the `column` that it follows.
    fn primary_key(&mut self, column: Option<&Name>, schema: &mut Schema) -> Parsed<()> {
        if self.eat("CONSTRAINT") {
            self.name()?;
        }
        self.refuse(&["UNIQUE"], &refusal::UNIQUE)?;
        let start = self.here();
        self.expect("PRIMARY KEY")?;
        if !schema.primary_key.is_empty() {
            let help = "for a key of several columns, write PRIMARY KEY (a, b) NOT ENFORCED";
            return Err(ConfigError::new("the table has a primary key already")
                .help(help)
                .at(self.since(&start)));
        }
        schema.primary_key =
            column.map_or_else(|| self.names(), |column| Ok(vec![column.clone()]))?;
        if schema.primary_key.is_empty() {
            return Err(ConfigError::new("this key names no column").at(self.since(&start)));
        }
        self.eat("NOT ENFORCED");
        Ok(())
    }

    fn column(&mut self, schema: &mut Schema) -> Parsed<ColumnDefinition> {
        let name = self.any_name()?;
        if self.eat("AS") {
            let term = self.term()?;
            self.comment()?;
            return Ok(ColumnDefinition::Computed(name, term));
        }
        let (ty, not_null) = self.type_and_nullability()?;
        let mut column = Column {
            not_null,
            span: name.span.clone(),
            ..Column::new(&name.text, ty)
        };
        let mut is_virtual = false;
        if self.eat("METADATA") {
            let key = if self.eat("FROM") {
                self.text()?
            } else {
                name.text.clone()
            };
            // Every connector's and format's keys are in lower case, so none has to think of letter case.
            column.metadata = Some(key.to_lowercase());
            is_virtual = self.eat("VIRTUAL");
        } else if ["CONSTRAINT", "PRIMARY", "UNIQUE"]
            .iter()
            .any(|word| self.sees(word))
        {
            self.primary_key(Some(&name), schema)?;
        }
        column.comment = self.comment()?;
        Ok(ColumnDefinition::Stored { column, is_virtual })
    }

    fn like(&mut self) -> Parsed<Like> {
        let mut like = Like {
            base: self.table_name()?,
            rules: Vec::new(),
        };
        if self.eat("(") {
            while !self.eat(")") {
                like.rules.push(self.like_rule()?);
                self.eat(",");
            }
        }
        Ok(like)
    }

    fn like_rule(&mut self) -> Parsed<(Merge, Option<Feature>)> {
        let merge = match self.expect_any(&["INCLUDING", "EXCLUDING", "OVERWRITING"])? {
            "INCLUDING" => Merge::Including,
            "EXCLUDING" => Merge::Excluding,
            _ => Merge::Overwriting,
        };
        let features = [
            "GENERATED",
            "METADATA",
            "OPTIONS",
            "WATERMARKS",
            "ALL",
            "CONSTRAINTS",
            "PARTITIONS",
            "DISTRIBUTION",
        ];
        let feature = match self.expect_any(if merge == Merge::Overwriting {
            &features[..4]
        } else {
            &features
        })? {
            "ALL" => None,
            "CONSTRAINTS" => Some(Feature::Constraints),
            "GENERATED" => Some(Feature::Generated),
            "METADATA" => Some(Feature::Metadata),
            "OPTIONS" => Some(Feature::Options),
            "WATERMARKS" => Some(Feature::Watermarks),
            _ => Some(Feature::Layout),
        };
        Ok((merge, feature))
    }
}
