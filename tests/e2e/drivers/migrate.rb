# Runs Active Record migrations, which hold an advisory lock, and uses what they made.

require "active_record"

ActiveRecord::Base.establish_connection(
  adapter: "postgresql", database: ENV["PGDATABASE"], schema_search_path: "tool", statement_limit: 2
)
ActiveRecord::Migration.verbose = false

class CreateBooks < ActiveRecord::Migration[6.1]
  def change
    create_table(:books) { |table| table.integer :pages }
  end
end

class AddTitles < ActiveRecord::Migration[6.1]
  def change
    add_column :books, :title, :string, default: "untitled"
    add_index :books, :title
  end
end

class Book < ActiveRecord::Base
end

migrations = [CreateBooks.new("CreateBooks", 1), AddTitles.new("AddTitles", 2)]
[[:up, 2], [:down, 1], [:up, 2]].each do |direction, version|
  ActiveRecord::Migrator.new(direction, migrations, ActiveRecord::SchemaMigration, version).migrate
end

# More statements than statement_limit, so that the adapter sends DEALLOCATE.
pages = (0..9).sum do |number|
  book = Book.create!(pages: number)
  Book.find_by!(title: "untitled", pages: number).update!(title: "read")
  Book.find(book.id).pages
end
puts pages, Book.connection.select_value("SHOW IntervalStyle")
